"""Poses, clocks and fusion weights from recordings."""
