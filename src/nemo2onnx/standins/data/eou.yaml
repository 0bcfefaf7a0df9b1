# parakeet_realtime_eou_120m-v1. The geometry is the real model's; the training sections and the version are
# plausible values, since no dump of the real model_config.yaml was at hand.
# The tokenizer's file names, `labels` and `joint.vocabulary` are filled in when a checkpoint is written.
sample_rate: 16000
compute_eval_loss: false
log_prediction: true
skip_nan_grad: false
model_defaults: {enc_hidden: 512, pred_hidden: 640, joint_hidden: 640}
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
  n_layers: 17
  d_model: 512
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
  att_context_size: [70, 1]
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
  prednet: {pred_hidden: 640, pred_rnn_layers: 1, t_max: null, dropout: 0.2}
  vocab_size: 1026
joint:
  _target_: nemo.collections.asr.modules.RNNTJoint
  log_softmax: null
  preserve_memory: false
  fuse_loss_wer: true
  fused_batch_size: 4
  jointnet: {joint_hidden: 640, activation: relu, dropout: 0.2, encoder_hidden: 512, pred_hidden: 640}
  num_classes: 1026
  vocabulary: []
decoding:
  strategy: greedy_batch
  greedy: {max_symbols: 10, use_cuda_graph_decoder: false}
  beam: {beam_size: 2, return_best_hypothesis: false, score_norm: true, tsd_max_sym_exp: 50, alsd_max_target_len: 2.0}
loss: {loss_name: default, warprnnt_numba_kwargs: {fastemit_lambda: 0.005, clamp: -1.0}}
optim:
  name: adamw
  lr: 0.0001
  betas: [0.9, 0.98]
  weight_decay: 0.001
  sched: {name: CosineAnnealing, warmup_steps: 3000, warmup_ratio: null, min_lr: 5.0e-06}
labels: []
target: nemo.collections.asr.models.rnnt_bpe_models.EncDecRNNTBPEModel
nemo_version: 2.6.0rc0
