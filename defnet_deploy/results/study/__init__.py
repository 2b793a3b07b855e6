"""What `defnet study` adds to a results folder: who each photo shows, its filing, and two more tables."""
