defaults: [/family/nemotron@_here_, _self_]
context: [56, 13]  # left, look-ahead, in frames of 80 ms
