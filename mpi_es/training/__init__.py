"""The generation loop, and everything that all ranks hold and update alike."""
