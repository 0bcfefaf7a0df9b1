name: nemotron-speech-streaming-en-0.6b
kind: real
file: null
hub:
  repo: nvidia/nemotron-speech-streaming-en-0.6b
  filename: nemotron-speech-streaming-en-0.6b.nemo
  revision: ebe59e5a817142986528bbbee5dba8db7b38ed50
  sha256: 283638054c44f6794e74fe9af9048d78a6d9d6c058c12131856c7859a62ac9cd
cards: [bias.md, explainability.md, privacy.md, safety.md]
licence:
  name: NVIDIA Open Model License
  url: https://www.nvidia.com/en-us/agreements/enterprise-software/nvidia-open-model-license/
  notice: Licensed by NVIDIA Corporation under the NVIDIA Open Model License.
