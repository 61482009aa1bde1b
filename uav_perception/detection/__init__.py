"""Finding targets in pictures."""
