"""Decoding, pairing, registration and camera motion."""
