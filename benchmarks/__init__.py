"""Measurements that take too long, or too quiet a machine, to be tests."""
