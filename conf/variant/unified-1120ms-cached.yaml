# Approximates unified-1120ms in a fraction of its time.
defaults: [unified-1120ms, _self_]
mode: cached
precisions: []  # on request: nemo2onnx build unified-1120ms-cached
also_in_demo: []
