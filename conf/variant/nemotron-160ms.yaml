defaults: [/family/nemotron@_here_, _self_]
context: [56, 1]  # left, look-ahead, in frames of 80 ms
# The model card lists this context, but the checkpoint's config does not.
allow_untrained_context: true
