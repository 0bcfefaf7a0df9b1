"""Compute NeMo's reference outputs, and run the gates that compare a build with them."""
