"""Scores against labels, and parity against PyTorch."""
