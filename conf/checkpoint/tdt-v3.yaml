name: parakeet-tdt-0.6b-v3
kind: real
file: null
# Not pinned: the first download prints the hash to put here.
hub: {repo: nvidia/parakeet-tdt-0.6b-v3, filename: parakeet-tdt-0.6b-v3.nemo, revision: main, sha256: null}
licence:
  name: CC BY 4.0
  url: https://creativecommons.org/licenses/by/4.0/
  notice: The model is by NVIDIA Corporation. It was converted to ONNX, and quantized where the name says so.
languages: [de-DE, es-ES, ru-RU]
