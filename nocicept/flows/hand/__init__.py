"""Finds failed joint sensors, and reconstructs them from the drive side."""
