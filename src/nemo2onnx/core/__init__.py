"""What every other part uses: errors, files, settings, and the descriptions of a model and its latency."""
