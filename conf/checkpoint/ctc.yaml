name: parakeet-ctc-0.6b
kind: real
file: null
hub:
  repo: nvidia/parakeet-ctc-0.6b
  filename: model.safetensors
  revision: ad09ba1cc62743fbc9814de5d2016fca9096485a
  sha256: a1f5b1d2bc66d4a812a1c8ea48a9aa8678f863e1bd3ecbec3c75abd720897fda
licence:
  name: CC BY 4.0
  url: https://creativecommons.org/licenses/by/4.0/
  notice: The model is by NVIDIA Corporation. It was converted to ONNX, and quantized where the name says so.
