# Approximates unified-240ms in a fraction of its time.
defaults: [/family/unified@_here_, _self_]
context: [70, 1, 2]  # left, chunk, right, in frames of 80 ms
mode: cached
precisions: []  # on request: nemo2onnx build unified-240ms-cached
also_in_demo: []
