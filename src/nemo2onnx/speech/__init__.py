"""Read audio files and NeMo manifests, and score transcripts."""
