"""Schedulers, which decide from counted steps which searches run in each generation."""
