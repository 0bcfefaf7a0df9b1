"""NeMo's reference outputs, and the gates that hold a build to them."""
