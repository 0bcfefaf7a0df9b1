"""The only code that imports DVC. DVC is slow to import, so modules that stages load import this only on demand."""
