"""Scores, expected alerts and stage timings."""
