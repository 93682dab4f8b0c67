"""Tuning. It asks for trials, and sees only their validation scores."""
