"""Segments whole folders: every photo accounted for, and nothing lost."""
