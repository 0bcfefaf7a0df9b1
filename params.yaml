# Generated from conf/ by the configure stage. Edit conf/, not this file.
profile: release
overrides: []
requested: []
swept: []
swept_variants: {}
conf_hash: sha256:7e12bafba44da032212356d65f0f10abc9cd84a7321a6c0c1be5bf434af5d830
speech: {source: librispeech, calibration_minutes: 3.0, trial_minutes: 20.0, evaluation_minutes: 2.0}
calibration:
  fast_layer_error: 0.025
  blockwise_layer_error: 0.03
  int4_spared_share: 0.12
  float16_headroom: 16.0
  extra_errors: {share: 0.3, floor: 3}
  noise_deviations: 2.5
  extra_error_rate: 0.02
gates:
  fp32: {features: 0.02, absolute: 0.001, relative: 0.001, near_tie: 0.01}
  fp16:
    encoder: 0.005
    worst_clip: 30.0
    heads: 0.005
    near_tie: 0.1
    words: {share: 0.02, floor: 1}
  int8:
    encoder: 0.14
    worst_clip: 4.0
    heads: 0.1
    near_tie: 1.0
    words: {share: 0.08, floor: 2}
  int4:
    encoder: 0.4
    worst_clip: 2.5
    heads: 0.1
    near_tie: 2.0
    words: {share: 0.15, floor: 3}
  runtime_drift: {share: 0.15, floor: 3}
  cached: {share: 0.1, floor: 3}
  long_recordings: {share: 0.015, floor: 3}
checkpoints:
  eou:
    name: parakeet-realtime-eou-120m
    kind: real
    file: null
    hub: {repo: nvidia/parakeet_realtime_eou_120m-v1, filename: parakeet_realtime_eou_120m-v1.nemo, revision: a7e2b4629593dce0ec19f600e00e9904353fda2d,
      sha256: 6603a22a53b7c1a4bac4736cb24628fb568a7102ba931a28c799e2e72f109893}
    ctc_branch: false
    standin: eou
    cards: [bias.md, explainability.md, privacy.md, safety.md]
    licence: {name: NVIDIA Open Model License, url: 'https://www.nvidia.com/en-us/agreements/enterprise-software/nvidia-open-model-license/',
      notice: Licensed by NVIDIA Corporation under the NVIDIA Open Model License.}
    speech: null
    languages: []
    safer_plan: false
    recorded_text: null
    plans: {}
  nemotron:
    name: nemotron-3.5-asr-streaming-0.6b
    kind: real
    file: null
    hub: {repo: nvidia/nemotron-3.5-asr-streaming-0.6b, filename: nemotron-3.5-asr-streaming-0.6b.nemo, revision: ea30d66debe3740a08b573244286791d423d6b3e,
      sha256: 210214ed94039bf6bfbb9a047c7fa289628db75b103e2bf6381fa78285436a74}
    ctc_branch: false
    standin: nemotron
    cards: [bias.md, explainability.md, privacy.md, safety.md]
    licence: {name: OpenMDW-1.1, url: 'https://openmdw.ai/license/1-1/', notice: The model is by NVIDIA Corporation.}
    speech: null
    languages: [de-DE, es-ES, hi-IN, ru-RU]
    safer_plan: false
    recorded_text: null
    plans: {}
  unified:
    name: parakeet-unified-en-0.6b
    kind: real
    file: null
    hub: {repo: nvidia/parakeet-unified-en-0.6b, filename: parakeet-unified-en-0.6b.nemo, revision: fe53cd885760c96b6a5f51a0bfd362cb4584a98b,
      sha256: ec23ed9150c8fde49072c3e2d61678ab903dbcef389d658db833420cbc1da35b}
    ctc_branch: false
    standin: unified
    cards: [bias.md, explainability.md, privacy.md, safety.md]
    licence: {name: NVIDIA Open Model License, url: 'https://www.nvidia.com/en-us/agreements/enterprise-software/nvidia-open-model-license/',
      notice: Licensed by NVIDIA Corporation under the NVIDIA Open Model License.}
    speech: null
    languages: []
    safer_plan: false
    recorded_text: Well, I don't wish to see it any more, observed Phoebe, turning away her eyes it is certainly very like
      the old portrait
    plans: {}
variants:
  eou-1280ms:
    checkpoint: eou
    target: onnxruntime
    mode: six-port
    context: [70, 1]
    allow_untrained_context: false
    archive: null
    suffix: null
  eou-160ms:
    checkpoint: eou
    target: sherpa-onnx
    mode: cache-aware
    context: [70, 1]
    allow_untrained_context: false
    archive: null
    suffix: null
  nemotron-1120ms:
    checkpoint: nemotron
    target: sherpa-onnx
    mode: cache-aware
    context: [56, 13]
    allow_untrained_context: false
    archive: sherpa-onnx-{name}-{latency}ms-{precision}
    suffix: null
  nemotron-160ms:
    checkpoint: nemotron
    target: sherpa-onnx
    mode: cache-aware
    context: [56, 1]
    allow_untrained_context: true
    archive: sherpa-onnx-{name}-{latency}ms-{precision}
    suffix: null
  nemotron-320ms:
    checkpoint: nemotron
    target: sherpa-onnx
    mode: cache-aware
    context: [56, 3]
    allow_untrained_context: false
    archive: sherpa-onnx-{name}-{latency}ms-{precision}
    suffix: null
  nemotron-560ms:
    checkpoint: nemotron
    target: sherpa-onnx
    mode: cache-aware
    context: [56, 6]
    allow_untrained_context: false
    archive: sherpa-onnx-{name}-{latency}ms-{precision}
    suffix: null
  nemotron-80ms:
    checkpoint: nemotron
    target: sherpa-onnx
    mode: cache-aware
    context: [56, 0]
    allow_untrained_context: false
    archive: sherpa-onnx-{name}-{latency}ms-{precision}
    suffix: null
  unified-1120ms:
    checkpoint: unified
    target: sherpa-onnx
    mode: buffered
    context: [70, 7, 7]
    allow_untrained_context: false
    archive: null
    suffix: null
  unified-240ms:
    checkpoint: unified
    target: sherpa-onnx
    mode: buffered
    context: [70, 1, 2]
    allow_untrained_context: false
    archive: null
    suffix: null
  unified-560ms:
    checkpoint: unified
    target: sherpa-onnx
    mode: buffered
    context: [70, 2, 5]
    allow_untrained_context: true
    archive: null
    suffix: null
  unified-offline:
    checkpoint: unified
    target: sherpa-onnx
    mode: offline
    context: []
    allow_untrained_context: false
    archive: null
    suffix: null
quantizations:
  eou-fp16: {checkpoint: eou, precision: fp16}
  eou-int8: {checkpoint: eou, precision: int8}
  nemotron-int8: {checkpoint: nemotron, precision: int8}
  unified-int8: {checkpoint: unified, precision: int8}
builds:
  eou-1280ms-fp16: {variant: eou-1280ms, checkpoint: eou, precision: fp16, archive: parakeet-realtime-eou-120m-streaming-fp16}
  eou-160ms-int8: {variant: eou-160ms, checkpoint: eou, precision: int8, archive: sherpa-onnx-nemo-parakeet-realtime-eou-120m-int8-streaming-160ms}
  nemotron-1120ms-int8: {variant: nemotron-1120ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-1120ms-int8}
  nemotron-160ms-int8: {variant: nemotron-160ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-160ms-int8}
  nemotron-320ms-int8: {variant: nemotron-320ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-320ms-int8}
  nemotron-560ms-int8: {variant: nemotron-560ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-560ms-int8}
  nemotron-80ms-int8: {variant: nemotron-80ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-80ms-int8}
  unified-1120ms-int8: {variant: unified-1120ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-1120ms}
  unified-240ms-int8: {variant: unified-240ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-240ms}
  unified-560ms-int8: {variant: unified-560ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-560ms}
  unified-offline-int8: {variant: unified-offline, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-non-streaming}
packages:
  eou-1280ms-fp16: {variant: eou-1280ms, checkpoint: eou, precision: fp16, archive: parakeet-realtime-eou-120m-streaming-fp16}
  eou-160ms-int8: {variant: eou-160ms, checkpoint: eou, precision: int8, archive: sherpa-onnx-nemo-parakeet-realtime-eou-120m-int8-streaming-160ms}
  nemotron-1120ms-int8: {variant: nemotron-1120ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-1120ms-int8}
  nemotron-160ms-int8: {variant: nemotron-160ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-160ms-int8}
  nemotron-320ms-int8: {variant: nemotron-320ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-320ms-int8}
  nemotron-560ms-int8: {variant: nemotron-560ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-560ms-int8}
  nemotron-80ms-int8: {variant: nemotron-80ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-80ms-int8}
  unified-1120ms-int8: {variant: unified-1120ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-1120ms}
  unified-240ms-int8: {variant: unified-240ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-240ms}
  unified-560ms-int8: {variant: unified-560ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-560ms}
  unified-offline-int8: {variant: unified-offline, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-non-streaming}
share:
  speech: []
  checkpoints: []
  archives: []
stages:
  download:
    eou: {remote: null}
    nemotron: {remote: null}
    unified: {remote: null}
  check:
    eou: {remote: null}
    nemotron: {remote: null}
    unified: {remote: null}
  speech:
    eou: {remote: null}
    nemotron: {remote: null}
    unified: {remote: null}
  convert:
    eou: {remote: null}
    nemotron: {remote: null}
    unified: {remote: null}
  export:
    eou-1280ms: {checkpoint: eou, remote: null}
    eou-160ms: {checkpoint: eou, remote: null}
    nemotron-1120ms: {checkpoint: nemotron, remote: null}
    nemotron-160ms: {checkpoint: nemotron, remote: null}
    nemotron-320ms: {checkpoint: nemotron, remote: null}
    nemotron-560ms: {checkpoint: nemotron, remote: null}
    nemotron-80ms: {checkpoint: nemotron, remote: null}
    unified-1120ms: {checkpoint: unified, remote: null}
    unified-240ms: {checkpoint: unified, remote: null}
    unified-560ms: {checkpoint: unified, remote: null}
    unified-offline: {checkpoint: unified, remote: null}
  reference:
    eou-1280ms: {checkpoint: eou, remote: null}
    eou-160ms: {checkpoint: eou, remote: null}
    nemotron-1120ms: {checkpoint: nemotron, remote: null}
    nemotron-160ms: {checkpoint: nemotron, remote: null}
    nemotron-320ms: {checkpoint: nemotron, remote: null}
    nemotron-560ms: {checkpoint: nemotron, remote: null}
    nemotron-80ms: {checkpoint: nemotron, remote: null}
    unified-1120ms: {checkpoint: unified, remote: null}
    unified-240ms: {checkpoint: unified, remote: null}
    unified-560ms: {checkpoint: unified, remote: null}
    unified-offline: {checkpoint: unified, remote: null}
  calibrate:
    eou-fp16: {checkpoint: eou, precision: fp16, remote: null}
    eou-int8: {checkpoint: eou, precision: int8, remote: null}
    nemotron-int8: {checkpoint: nemotron, precision: int8, remote: null}
    unified-int8: {checkpoint: unified, precision: int8, remote: null}
  quantize:
    eou-fp16: {checkpoint: eou, precision: fp16, remote: null}
    eou-int8: {checkpoint: eou, precision: int8, remote: null}
    nemotron-int8: {checkpoint: nemotron, precision: int8, remote: null}
    unified-int8: {checkpoint: unified, precision: int8, remote: null}
  metadata:
    eou-1280ms-fp16: {variant: eou-1280ms, checkpoint: eou, precision: fp16, archive: parakeet-realtime-eou-120m-streaming-fp16,
      remote: null}
    eou-160ms-int8: {variant: eou-160ms, checkpoint: eou, precision: int8, archive: sherpa-onnx-nemo-parakeet-realtime-eou-120m-int8-streaming-160ms,
      remote: null}
    nemotron-1120ms-int8: {variant: nemotron-1120ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-1120ms-int8,
      remote: null}
    nemotron-160ms-int8: {variant: nemotron-160ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-160ms-int8,
      remote: null}
    nemotron-320ms-int8: {variant: nemotron-320ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-320ms-int8,
      remote: null}
    nemotron-560ms-int8: {variant: nemotron-560ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-560ms-int8,
      remote: null}
    nemotron-80ms-int8: {variant: nemotron-80ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-80ms-int8,
      remote: null}
    unified-1120ms-int8: {variant: unified-1120ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-1120ms,
      remote: null}
    unified-240ms-int8: {variant: unified-240ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-240ms,
      remote: null}
    unified-560ms-int8: {variant: unified-560ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-560ms,
      remote: null}
    unified-offline-int8: {variant: unified-offline, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-non-streaming,
      remote: null}
  package:
    eou-1280ms-fp16: {variant: eou-1280ms, checkpoint: eou, precision: fp16, archive: parakeet-realtime-eou-120m-streaming-fp16,
      remote: null}
    eou-160ms-int8: {variant: eou-160ms, checkpoint: eou, precision: int8, archive: sherpa-onnx-nemo-parakeet-realtime-eou-120m-int8-streaming-160ms,
      remote: null}
    nemotron-1120ms-int8: {variant: nemotron-1120ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-1120ms-int8,
      remote: null}
    nemotron-160ms-int8: {variant: nemotron-160ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-160ms-int8,
      remote: null}
    nemotron-320ms-int8: {variant: nemotron-320ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-320ms-int8,
      remote: null}
    nemotron-560ms-int8: {variant: nemotron-560ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-560ms-int8,
      remote: null}
    nemotron-80ms-int8: {variant: nemotron-80ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-80ms-int8,
      remote: null}
    unified-1120ms-int8: {variant: unified-1120ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-1120ms,
      remote: null}
    unified-240ms-int8: {variant: unified-240ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-240ms,
      remote: null}
    unified-560ms-int8: {variant: unified-560ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-560ms,
      remote: null}
    unified-offline-int8: {variant: unified-offline, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-non-streaming,
      remote: null}
  evaluate:
    eou-1280ms-fp16: {variant: eou-1280ms, checkpoint: eou, precision: fp16, archive: parakeet-realtime-eou-120m-streaming-fp16,
      remote: null}
    eou-160ms-int8: {variant: eou-160ms, checkpoint: eou, precision: int8, archive: sherpa-onnx-nemo-parakeet-realtime-eou-120m-int8-streaming-160ms,
      remote: null}
    nemotron-1120ms-int8: {variant: nemotron-1120ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-1120ms-int8,
      remote: null}
    nemotron-160ms-int8: {variant: nemotron-160ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-160ms-int8,
      remote: null}
    nemotron-320ms-int8: {variant: nemotron-320ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-320ms-int8,
      remote: null}
    nemotron-560ms-int8: {variant: nemotron-560ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-560ms-int8,
      remote: null}
    nemotron-80ms-int8: {variant: nemotron-80ms, checkpoint: nemotron, precision: int8, archive: sherpa-onnx-nemotron-3.5-asr-streaming-0.6b-80ms-int8,
      remote: null}
    unified-1120ms-int8: {variant: unified-1120ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-1120ms,
      remote: null}
    unified-240ms-int8: {variant: unified-240ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-240ms,
      remote: null}
    unified-560ms-int8: {variant: unified-560ms, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-streaming-560ms,
      remote: null}
    unified-offline-int8: {variant: unified-offline, checkpoint: unified, precision: int8, archive: sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-non-streaming,
      remote: null}
  report:
    all: {remote: null}
digests: {profile: x847dbd914599, overrides: x4f53cda18c2b, requested: x4f53cda18c2b, swept: x4f53cda18c2b, swept_variants: x44136fa355b3,
  conf_hash: xcc00009811b9, speech: x6b1f5710bf81, calibration: x556a66c03d69, gates: xe4c09c35bf89, checkpoints: x5c151327ff13,
  variants: x805d828a548f, quantizations: xde72f0198e59, builds: x589aaacfb611, packages: x589aaacfb611, share: x98cdc8d4f099,
  stages: x45ff475ad279}
