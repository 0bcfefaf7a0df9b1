from nemo2onnx.stages.runner import main

main("evaluate")
