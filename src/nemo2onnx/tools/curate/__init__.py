"""Turn raw recordings into an audited manifest, following NVIDIA's Granary v2 recipe."""
