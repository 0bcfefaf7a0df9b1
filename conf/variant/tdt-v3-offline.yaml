checkpoint: tdt-v3
target: sherpa-onnx
mode: offline
precisions: []  # on request: nemo2onnx build tdt-v3-offline-int8
