"""From a file, or whatever a program hands over, to 8-bit RGB."""
