name: release
checkpoints: real
speech: librispeech
evaluation_minutes: 2
