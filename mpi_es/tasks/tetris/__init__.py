"""Tetris with the standard benchmark rules, as a Gymnasium environment and a compiled task."""
