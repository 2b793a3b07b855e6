"""A results folder: its records, journal, table and pictures."""
