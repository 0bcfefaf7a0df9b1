"""The one quantizer: weight formats, the plan that gives each layer one, and the pass that applies it to a graph."""
