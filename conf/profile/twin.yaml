# Full-size checkpoints with random weights, generated on demand.
name: twin
checkpoints: twin
speech: shipped
evaluation_minutes: 0.25
