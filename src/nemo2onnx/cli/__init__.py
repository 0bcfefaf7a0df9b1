"""The `nemo2onnx` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""
