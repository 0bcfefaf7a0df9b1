checkpoint: tdt-v2
target: sherpa-onnx
mode: offline
precisions: []  # on request: nemo2onnx build tdt-v2-offline-int8
