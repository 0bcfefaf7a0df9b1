checkpoint: nemotron
target: sherpa-onnx
mode: cache-aware
archive: sherpa-onnx-{name}-{latency}ms-{precision}
precisions: [int8]
