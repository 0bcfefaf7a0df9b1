checkpoint: eou
target: sherpa-onnx
mode: cache-aware
context: [70, 1]  # left, look-ahead, in frames of 80 ms
precisions: [int8]
