"""Run work on Ray Data. Ray is optional, and is imported only when it is asked for."""
