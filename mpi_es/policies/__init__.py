"""Policies: arrays in, arrays out."""
