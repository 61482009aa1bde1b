"""Sensor models and the fused air picture."""
