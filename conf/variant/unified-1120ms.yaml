defaults: [/family/unified@_here_, _self_]
context: [70, 7, 7]  # left, chunk, right, in frames of 80 ms
