"""Getting a checkpoint, in any of its forms, and reading what is in it."""
