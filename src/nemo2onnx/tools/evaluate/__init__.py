"""How well and how fast a bundle hears a set of clips, and the page that compares bundles."""
