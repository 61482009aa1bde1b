"""Aiming cameras on pan-tilt-zoom mounts."""
