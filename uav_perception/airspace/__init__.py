"""Zones, alerts and the site status."""
