defaults: [/family/unified@_here_, _self_]
context: [70, 2, 5]  # left, chunk, right, in frames of 80 ms
# sherpa-onnx's preset. The checkpoint's config does not list a right context of 5.
allow_untrained_context: true
