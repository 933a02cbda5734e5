"""Turns the settings that a user specifies into one resolved `Config` and its problem."""
