defaults: [/family/nemotron-en@_here_, _self_]
context: [70, 0]  # left, look-ahead, in frames of 80 ms
