# Small trained stand-ins, shipped in the package.
name: demo
checkpoints: standin
speech: shipped
evaluation_minutes: 0.5
