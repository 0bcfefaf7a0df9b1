# Every file in checkpoint/ and variant/ is added under `checkpoints` and `variants`, by its name.
defaults:
  - profile: release
  - _self_

speech:
  # librispeech (downloaded), shipped (synthetic clips, no network), or the path of a NeMo manifest
  source: ${profile.speech}
  calibration_minutes: 3
  trial_minutes: 20
  # For the report. Every build hears this much, and the slowest takes several minutes for each.
  evaluation_minutes: ${profile.evaluation_minutes}

# `dvc push` leaves your own speech and checkpoints at home. List checkpoints here, by key, to upload...
share:
  speech: []  # ...the clips and transcripts drawn from their manifests
  checkpoints: []  # ...their weights in every form, archives included
  archives: []  # ...only their archives

calibration:
  # Relative error of one layer's output, past which it leaves that format for a safer one.
  fast_layer_error: 0.025
  blockwise_layer_error: 0.03
  # Share of an int4 encoder's weights that may keep eight bits.
  int4_spared_share: 0.12
  # A product runs in float16 only if its values could grow by this factor and still fit.
  float16_headroom: 16
  # Word errors that a plan may add in its trial: a share of the float model's errors...
  extra_errors: {share: 0.3, floor: 3}
  # ...and never more than this share of the words.
  extra_error_rate: 0.02
  # Fewer extra errors than chance would give, at this many standard deviations, always pass.
  noise_deviations: 2.5

gates:
  # Against NeMo. `near_tie` is the gap between two logits within which either token is right.
  fp32: {features: 0.02, absolute: 1.0e-3, relative: 1.0e-3, near_tie: 0.01}
  # Against fp32: relative errors (`encoder`: of the median clip; `worst_clip`: times that), and words that may
  # differ beyond near-ties. docs/gates.md has the margins on real models.
  fp16: {encoder: 0.005, worst_clip: 30, heads: 0.005, near_tie: 0.1, words: {share: 0.02, floor: 1}}
  int8: {encoder: 0.14, worst_clip: 4, heads: 0.1, near_tie: 1.0, words: {share: 0.08, floor: 2}}
  int4: {encoder: 0.4, worst_clip: 2.5, heads: 0.1, near_tie: 2.0, words: {share: 0.15, floor: 3}}
  # The stock runtime, with its own features, against the same files on NeMo's features.
  runtime_drift: {share: 0.15, floor: 3}
  # A cached tier, against the float buffered build that it approximates.
  cached: {share: 0.1, floor: 3}
  # Word errors that joining clips may add to those of the same clips heard one by one.
  long_recordings: {share: 0.015, floor: 3}
