name: release
checkpoints: real
speech: librispeech
