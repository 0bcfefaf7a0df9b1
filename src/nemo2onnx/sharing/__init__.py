"""Working from a DVC remote, and on several machines."""
