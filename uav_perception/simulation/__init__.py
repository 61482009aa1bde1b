"""A seeded airport and its sensors."""
