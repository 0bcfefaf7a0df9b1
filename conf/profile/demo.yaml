# Small trained stand-ins, shipped in the package.
name: demo
checkpoints: standin
speech: shipped
