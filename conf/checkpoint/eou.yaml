name: parakeet-realtime-eou-120m
kind: ${profile.checkpoints}
# A local .nemo file to use instead of the download. Model cards that lie beside it are packed.
file: null
hub:
  repo: nvidia/parakeet_realtime_eou_120m-v1
  filename: parakeet_realtime_eou_120m-v1.nemo
  revision: a7e2b4629593dce0ec19f600e00e9904353fda2d
  sha256: 6603a22a53b7c1a4bac4736cb24628fb568a7102ba931a28c799e2e72f109893
standin: eou
cards: [bias.md, explainability.md, privacy.md, safety.md]
licence:
  name: NVIDIA Open Model License
  url: https://www.nvidia.com/en-us/agreements/enterprise-software/nvidia-open-model-license/
  notice: Licensed by NVIDIA Corporation under the NVIDIA Open Model License.
