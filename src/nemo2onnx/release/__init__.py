"""From model files to a bundle, its manifest and its archive."""
