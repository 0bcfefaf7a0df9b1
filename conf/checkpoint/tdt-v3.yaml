name: parakeet-tdt-0.6b-v3
kind: real
file: null
hub:
  repo: nvidia/parakeet-tdt-0.6b-v3
  filename: model.safetensors
  revision: 541d1f99c6b0c3cd0b11a95167540bb8edefd82b
  sha256: 3a2026366188c8c68598edbbff92f8d11590a08e0ae2e6775544e7b07d6a5e11
licence:
  name: CC BY 4.0
  url: https://creativecommons.org/licenses/by/4.0/
  notice: The model is by NVIDIA Corporation. It was converted to ONNX, and quantized where the name says so.
# Speech is downloaded for English and the next five languages. The archive's manifest lists the others as not tested.
languages: [en, de, es, fr, ru, pl, bg, cs, da, el, et, fi, hr, hu, it, lt, lv, mt, nl, pt, ro, sk, sl, sv, uk]
