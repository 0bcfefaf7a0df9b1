"""The only code that imports DVC. That import is slow, so modules that a stage loads put it off until they need it."""
