"""The `uav-perception` command."""
