"""Rollout back ends: each runs episodes of one environment."""
