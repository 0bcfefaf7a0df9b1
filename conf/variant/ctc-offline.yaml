checkpoint: ctc
target: sherpa-onnx
mode: offline
precisions: []  # on request: nemo2onnx build ctc-offline-int8
