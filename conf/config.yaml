# Every file in checkpoint/ and variant/ is added under `checkpoints` and `variants`, by its name.
defaults:
  - profile: release
  - _self_

speech:
  # librispeech (downloaded), shipped (synthetic clips, no network), or the path of a NeMo manifest
  source: ${profile.speech}
  calibration_minutes: 3
  trial_minutes: 20
  # The report's error rates are measured on this much speech. The slowest build takes several minutes for each minute.
  evaluation_minutes: ${profile.evaluation_minutes}

# `dvc push` does not upload your own speech or checkpoints, unless you list their checkpoint's key here.
# See docs/sharing.md.
share:
  speech: []  # Upload the clips and transcripts drawn from its speech manifest.
  checkpoints: []  # Upload its weights in every form, archives included.
  archives: []  # Upload only its archives.

calibration:
  # A layer moves to a safer format if the relative error of its output is above the limit for its format.
  fast_layer_error: 0.025
  blockwise_layer_error: 0.03
  # This share of an int4 encoder's weights may keep eight bits.
  int4_spared_share: 0.12
  # A product runs in float16 only if its values could grow by this factor and still fit.
  float16_headroom: 16
  # In its trial, a plan may add this share of the float model's word errors, or `floor` errors if that is more.
  extra_errors: {share: 0.3, floor: 3}
  # That allowance is capped at this share of all words, but is never less than `floor`.
  extra_error_rate: 0.02
  # Extra errors that chance could explain, within this many standard deviations, always pass.
  noise_deviations: 2.5

gates:
  # The float graphs are compared with NeMo. If two logits are within `near_tie` of each other, either token is right.
  fp32: {features: 0.02, absolute: 1.0e-3, relative: 1.0e-3, near_tie: 0.01}
  # The other precisions are compared with fp32. `encoder` limits the median clip's relative error, and the worst clip
  # may have `worst_clip` times that limit. `words` limits the words that differ beyond near-ties. See docs/gates.md.
  fp16: {encoder: 0.005, worst_clip: 30, heads: 0.005, near_tie: 0.1, words: {share: 0.02, floor: 1}}
  int8: {encoder: 0.14, worst_clip: 4, heads: 0.1, near_tie: 1.0, words: {share: 0.08, floor: 2}}
  int4: {encoder: 0.4, worst_clip: 2.5, heads: 0.1, near_tie: 2.0, words: {share: 0.15, floor: 3}}
  # This many words may differ between the stock runtime, on its own features, and the same files on NeMo's.
  runtime_drift: {share: 0.15, floor: 3}
  # This many words may differ between a cached tier and the float buffered build that it approximates.
  cached: {share: 0.1, floor: 3}
  # Joining clips into one long recording may add this many word errors to those of the separate clips.
  long_recordings: {share: 0.015, floor: 3}
