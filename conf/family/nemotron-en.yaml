checkpoint: nemotron-en
target: sherpa-onnx
mode: cache-aware
archive: sherpa-onnx-{name}-{latency}ms-{precision}
precisions: []  # on request: nemo2onnx build nemotron-en-560ms-int8
