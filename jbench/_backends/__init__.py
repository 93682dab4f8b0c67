"""What trains the arms: trials go in, and records come out. `protocol.py` is all that a caller knows."""
