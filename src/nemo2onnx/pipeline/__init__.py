"""A workspace, and how builds are configured, run and shared in it with Hydra and DVC."""
