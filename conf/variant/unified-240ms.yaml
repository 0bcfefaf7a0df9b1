defaults: [/family/unified@_here_, _self_]
context: [70, 1, 2]  # left, chunk, right, in frames of 80 ms
