"""Evidence to and from stored reports, and their audit. No other folder knows a stored key."""
