"""`defnet study`: says who each photo shows, and compares the photos of each eye."""
