"""The encoder, predictor and joint, written as ONNX straight from the weights."""
