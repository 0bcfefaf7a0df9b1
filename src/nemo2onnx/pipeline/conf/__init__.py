"""Read `conf/` into typed settings, write `params.yaml` from them, and add or remove checkpoints."""
