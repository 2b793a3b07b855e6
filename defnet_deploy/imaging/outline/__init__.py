"""Finds the retina in a picture."""
