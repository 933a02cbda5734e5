"""Compiled implementations of Gymnasium's classic control tasks.

The order and precision of every operation match Gymnasium's, so results are bitwise equal.
Reassociating a formula here breaks that.
"""
