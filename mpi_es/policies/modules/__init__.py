"""PyTorch policies. No other package imports torch, and nothing imports this one eagerly."""
