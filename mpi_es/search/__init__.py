"""One search and its components: strategy, normaliser, horizon, fitness transform and fidelity."""
