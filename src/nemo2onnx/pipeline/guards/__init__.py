"""Protect a build from other builds, signals and a machine that is too small. No output depends on this."""
