name: nemotron-3.5-asr-streaming-0.6b
kind: ${profile.checkpoints}
# A local .nemo file to use instead of the download. Model cards that lie beside it are packed.
file: null
hub:
  repo: nvidia/nemotron-3.5-asr-streaming-0.6b
  filename: nemotron-3.5-asr-streaming-0.6b.nemo
  revision: ea30d66debe3740a08b573244286791d423d6b3e
  sha256: 210214ed94039bf6bfbb9a047c7fa289628db75b103e2bf6381fa78285436a74
standin: nemotron
cards: [bias.md, explainability.md, privacy.md, safety.md]
licence:
  name: OpenMDW-1.1
  url: https://openmdw.ai/license/1-1/
  notice: The model is by NVIDIA Corporation.
# Speech in these languages joins LibriSpeech's: from FLEURS for the real model, and shipped clips for the others.
languages: [de-DE, es-ES, hi-IN, ru-RU]
