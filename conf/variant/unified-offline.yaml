defaults: [/family/unified@_here_, _self_]
mode: offline
