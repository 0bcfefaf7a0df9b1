"""Reading audio files and NeMo manifests, and scoring transcripts."""
