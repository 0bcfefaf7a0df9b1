"""Pack a bundle as an archive whose bytes are the same on every rebuild."""
