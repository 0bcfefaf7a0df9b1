defaults: [/family/eou@_here_, _self_]
