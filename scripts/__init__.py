"""Programs for the project's developers. They are not installed with the package."""
