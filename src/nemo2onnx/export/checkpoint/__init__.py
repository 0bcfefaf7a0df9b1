"""Get a checkpoint, in any of its forms, and read what is in it."""
