# Approximates unified-560ms in a fraction of its time.
defaults: [/family/unified@_here_, _self_]
context: [70, 2, 5]  # left, chunk, right, in frames of 80 ms
# sherpa-onnx's preset. The checkpoint's config does not list a right context of 5.
allow_untrained_context: true
mode: cached
precisions: []  # on request: nemo2onnx build unified-560ms-cached
also_in_demo: []
