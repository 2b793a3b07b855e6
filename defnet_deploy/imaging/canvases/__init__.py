"""The retina as the networks see it."""
