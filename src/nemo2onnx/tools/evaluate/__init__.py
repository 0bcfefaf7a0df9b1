"""Measure the error rates and speed of bundles, and write the page that compares them."""
