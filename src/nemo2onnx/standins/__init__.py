"""Checkpoints that take the place of the real ones: small trained stand-ins and full-size random twins."""
