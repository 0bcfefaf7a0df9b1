defaults: [/family/unified@_here_, _self_]
target: onnx-asr
mode: offline
precisions: []  # on request: nemo2onnx build unified-onnx-asr-int8
also_in_demo: []
