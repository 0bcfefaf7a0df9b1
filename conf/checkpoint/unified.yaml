name: parakeet-unified-en-0.6b
kind: ${profile.checkpoints}
# A local .nemo file to use instead of the download. Model cards that lie beside it are packed.
file: null
hub:
  repo: nvidia/parakeet-unified-en-0.6b
  filename: parakeet-unified-en-0.6b.nemo
  revision: fe53cd885760c96b6a5f51a0bfd362cb4584a98b
  sha256: ec23ed9150c8fde49072c3e2d61678ab903dbcef389d658db833420cbc1da35b
standin: unified
cards: [bias.md, explainability.md, privacy.md, safety.md]
licence:
  name: NVIDIA Open Model License
  url: https://www.nvidia.com/en-us/agreements/enterprise-software/nvidia-open-model-license/
  notice: Licensed by NVIDIA Corporation under the NVIDIA Open Model License.
# sherpa-onnx's own int8 export gave this for the LibriSpeech sample. The offline build reports whether it agrees.
recorded_text: >-
  Well, I don't wish to see it any more, observed Phoebe, turning away her eyes it is certainly very like the old
  portrait
