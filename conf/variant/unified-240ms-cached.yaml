# Approximates unified-240ms in a fraction of its time.
defaults: [unified-240ms, _self_]
mode: cached
precisions: []  # on request: nemo2onnx build unified-240ms-cached
also_in_demo: []
