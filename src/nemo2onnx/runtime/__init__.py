"""Running exported graphs: features, stepping and greedy search. Needs neither torch nor NeMo."""
