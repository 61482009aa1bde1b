"""Data sets, losses and export for the shipped weights."""
