"""Trains a model folder from labelled photos."""
