"""Run exported graphs: features, encoder steps and greedy search. This needs neither torch nor NeMo."""
