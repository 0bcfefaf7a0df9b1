# Approximates unified-1120ms in a fraction of its time.
defaults: [/family/unified@_here_, _self_]
context: [70, 7, 7]  # left, chunk, right, in frames of 80 ms
mode: cached
precisions: []  # on request: nemo2onnx build unified-1120ms-cached
also_in_demo: []
