"""The baselines: what users get from NeMo's own exporter."""
