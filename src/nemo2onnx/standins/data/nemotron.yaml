# nemotron-3.5-asr-streaming-0.6b. The geometry and the prompts are the real model's; the training sections, the
# contents of `aux_ctc` and the version are plausible values, since no dump of the real config was at hand.
# The tokenizer's file names, `labels` and `joint.vocabulary` are filled in when a checkpoint is written.
sample_rate: 16000
compute_eval_loss: false
log_prediction: true
skip_nan_grad: false
model_defaults:
  enc_hidden: 1024
  pred_hidden: 640
  joint_hidden: 640
  initialize_prompt_feature: true
  num_prompts: 128
  prompt_dictionary: {
    en: 0, en-US: 0, en-GB: 1, enGB: 1, es-ES: 2, esES: 2, es: 3, es-US: 3, zh-CN: 4, zh-ZH: 4, zh-TW: 5, hi: 6,
    hi-HI: 6, hi-IN: 6, ar: 7, ar-AR: 7, fr: 8, fr-FR: 8, de: 9, de-DE: 9, ja-JA: 10, ja-JP: 10, ru: 11, ru-RU: 11,
    pt-BR: 12, pt: 13, pt-PT: 13, ko: 14, ko-KO: 14, ko-KR: 14, it: 15, it-IT: 15, nl: 16, nl-NL: 16, pl: 17,
    pl-PL: 17, tr: 18, tr-TR: 18, uk: 19, uk-UA: 19, ro: 20, ro-RO: 20, el: 21, el-GR: 21, cs: 22, cs-CZ: 22, hu: 23,
    hu-HU: 23, sv: 24, sv-SE: 24, da: 25, da-DK: 25, fi: 26, fi-FI: 26, 'no': 27, no-NO: 27, sk: 28, sk-SK: 28,
    hr: 29, hr-HR: 29, bg: 30, bg-BG: 30, lt: 31, lt-LT: 31, th-TH: 32, vi-VN: 33, id-ID: 34, ms-MY: 35, bn-IN: 36,
    ur-PK: 37, fa-IR: 38, ta-IN: 39, te-IN: 40, mr-IN: 41, gu-IN: 42, kn-IN: 43, ml-IN: 44, si-LK: 45, ne-NP: 46,
    km-KH: 47, sw-KE: 48, am-ET: 49, ha-NG: 50, zu-ZA: 51, yo-NG: 52, ig-NG: 53, af-ZA: 54, rw-RW: 55, so-SO: 56,
    ny-MW: 57, ln-CD: 58, or-KE: 59, et: 60, et-EE: 60, lv: 61, lv-LV: 61, sl: 62, sl-SI: 62, he-IL: 64, ku-TR: 65,
    az-AZ: 66, ka-GE: 67, hy-AM: 68, uz-UZ: 69, tg-TJ: 70, ky-KG: 71, qu-PE: 80, ay-BO: 81, gn-PY: 82, nah-MX: 83,
    mi-NZ: 96, haw-US: 97, sm-WS: 98, to-TO: 99, fr-CA: 100, auto: 101, mt-MT: 102, nb: 103, nb-NO: 103, nn: 104,
    nn-NO: 104
  }
train_ds:
  use_lhotse: true
  skip_missing_manifest_entries: true
  input_cfg: null
  manifest_filepath: null
  sample_rate: 16000
  batch_size: 16
  shuffle: true
  num_workers: 8
  pin_memory: true
  max_duration: 40.0
  min_duration: 0.1
  text_field: answer
  batch_duration: null
  use_bucketing: true
  max_tps: null
  bucket_duration_bins: null
  bucket_batch_size: null
  num_buckets: null
  bucket_buffer_size: null
  shuffle_buffer_size: null
  tarred_audio_filepaths: null
  augmentor: null
validation_ds: null
tokenizer: {dir: null, type: bpe, model_path: null, vocab_path: null, spe_tokenizer_vocab: null}
preprocessor:
  _target_: nemo.collections.asr.modules.AudioToMelSpectrogramPreprocessor
  sample_rate: 16000
  normalize: NA
  window_size: 0.025
  window_stride: 0.01
  window: hann
  features: 128
  n_fft: 512
  frame_splicing: 1
  dither: 1.0e-05
  pad_to: 0
  pad_value: 0.0
spec_augment:
  _target_: nemo.collections.asr.modules.SpectrogramAugmentation
  freq_masks: 2
  time_masks: 10
  freq_width: 27
  time_width: 0.05
encoder:
  _target_: nemo.collections.asr.modules.ConformerEncoder
  feat_in: 128
  feat_out: -1
  n_layers: 24
  d_model: 1024
  use_bias: false
  subsampling: dw_striding
  subsampling_factor: 8
  subsampling_conv_channels: 256
  causal_downsampling: true
  reduction: null
  reduction_position: null
  reduction_factor: 1
  ff_expansion_factor: 4
  self_attention_model: rel_pos
  n_heads: 8
  att_context_size: [[56, 3], [56, 0], [56, 6], [56, 13]]
  att_context_style: chunked_limited
  att_context_probs: null
  xscaling: false
  untie_biases: true
  pos_emb_max_len: 5000
  conv_kernel_size: 9
  conv_norm_type: layer_norm
  conv_context_size: causal
  dropout: 0.1
  dropout_pre_encoder: 0.1
  dropout_emb: 0.0
  dropout_att: 0.1
  stochastic_depth_drop_prob: 0.0
  stochastic_depth_mode: linear
  stochastic_depth_start_layer: 1
decoder:
  _target_: nemo.collections.asr.modules.RNNTDecoder
  normalization_mode: null
  random_state_sampling: false
  blank_as_pad: true
  prednet: {pred_hidden: 640, pred_rnn_layers: 2, t_max: null, dropout: 0.2}
  vocab_size: 13087
joint:
  _target_: nemo.collections.asr.modules.RNNTJoint
  log_softmax: null
  preserve_memory: false
  fuse_loss_wer: true
  fused_batch_size: 4
  jointnet: {joint_hidden: 640, activation: relu, dropout: 0.2, encoder_hidden: 1024, pred_hidden: 640}
  num_classes: 13087
  vocabulary: []
decoding:
  strategy: greedy_batch
  greedy: {max_symbols: 10, use_cuda_graph_decoder: false}
  beam: {beam_size: 2, return_best_hypothesis: false, score_norm: true, tsd_max_sym_exp: 50, alsd_max_target_len: 2.0}
aux_ctc:  # the real file has this block too, and no CTC weights
  ctc_loss_weight: 0.1
  use_cer: false
  ctc_reduction: mean_batch
  decoder: {_target_: nemo.collections.asr.modules.ConvASRDecoder, feat_in: null, num_classes: -1, vocabulary: []}
  decoding: {strategy: greedy}
loss: {loss_name: default, warprnnt_numba_kwargs: {fastemit_lambda: 0.005, clamp: -1.0}}
optim:
  name: adamw
  lr: 0.0001
  betas: [0.9, 0.98]
  weight_decay: 0.001
  sched: {name: CosineAnnealing, warmup_steps: 3000, warmup_ratio: null, min_lr: 5.0e-06}
labels: []
num_prompts: 128
target: nemo.collections.asr.models.rnnt_bpe_models_prompt.EncDecRNNTBPEModelWithPrompt
nemo_version: 2.8.0rc0
