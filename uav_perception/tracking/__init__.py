"""Association and the track life cycle."""
