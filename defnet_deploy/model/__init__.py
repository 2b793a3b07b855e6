"""A trained model on disk: what it is, and where its files lie."""
