checkpoint: unified
target: sherpa-onnx
mode: buffered
# Built by default. Any other precision is built on request: nemo2onnx build VARIANT-fp32
precisions: [int8]
also_in_demo: [fp32]
