"""From `conf/` to frozen, typed settings, and from those to `params.yaml`."""
