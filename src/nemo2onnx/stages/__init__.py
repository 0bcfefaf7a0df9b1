"""One module for each stage of `dvc.yaml`: it finds the stage's inputs, calls the library and writes the outputs."""
