"""Tuning and confirmation: which runs are made, and which of them are compared."""
