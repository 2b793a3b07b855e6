"""Runtimes that turn tiles into probabilities. Each is imported only when it is opened."""
