# Approximates unified-560ms in a fraction of its time.
defaults: [unified-560ms, _self_]
mode: cached
precisions: []  # on request: nemo2onnx build unified-560ms-cached
also_in_demo: []
