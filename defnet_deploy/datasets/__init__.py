"""Labelled photos: the public sets as distributed, and users' own."""
