"""Compares two photos: whether they show one eye, and how the widths of its vessels have changed."""
