"""Put a build's model files, README and example together as a bundle."""
