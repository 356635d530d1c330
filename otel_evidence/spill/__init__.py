"""Judges an input that is too large for memory: on disk, a part at a time, on every core."""
