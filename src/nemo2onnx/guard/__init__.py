"""What keeps a build safe from other builds, signals, a full machine and damaged files. No output depends on it."""
