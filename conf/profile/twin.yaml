# Full-size checkpoints with random weights, generated on demand.
name: twin
checkpoints: twin
speech: shipped
