defaults: [/family/eou@_here_, _self_]
target: onnxruntime
mode: six-port
precisions: [fp16]
also_in_demo: [fp32]
