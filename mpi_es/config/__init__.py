"""Settings: their schema, their parsers, and the precedence of defaults, presets and flags."""
