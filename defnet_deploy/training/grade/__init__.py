"""Trains the grade's network on damaged copies of clear photos, whose errors are known."""
