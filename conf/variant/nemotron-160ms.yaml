defaults: [/family/nemotron@_here_, _self_]
context: [56, 1]  # left, look-ahead, in frames of 80 ms
# On the model card, but not in the checkpoint's config.
allow_untrained_context: true
