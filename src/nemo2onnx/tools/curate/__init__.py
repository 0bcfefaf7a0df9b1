"""Raw recordings to an audited manifest, after NVIDIA's Granary v2 recipe. No build imports this."""
