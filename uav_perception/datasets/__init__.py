"""Labelled pictures and videos, in the formats that people keep them in."""
