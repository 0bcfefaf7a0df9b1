"""What users do with finished bundles: verify them, evaluate them, and curate recordings with them."""
