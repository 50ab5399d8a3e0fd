"""Diagnoses a leader-follower arm."""
