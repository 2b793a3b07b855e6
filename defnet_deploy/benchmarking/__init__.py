"""Measures speed on this machine."""
