"""Whether a photo's numbers can be trusted: a small network's estimate of their errors, and a few physical checks."""
