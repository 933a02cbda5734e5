"""Observers of a run on rank 0: checkpoints, progress lines, TensorBoard and the user's own."""
