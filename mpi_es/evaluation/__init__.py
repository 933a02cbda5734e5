"""Evaluation returns on held-out seeds, and the decisions that depend on them.

Nothing here calls a collective. A `Procedure` yields the batches that it needs, and the trainer
runs them and sends their records back.
"""
