"""Getting a `.nemo` file and reading what is in it."""
