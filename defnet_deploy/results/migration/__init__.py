"""Reads the results of earlier releases as today's. Nothing else knows their formats."""
