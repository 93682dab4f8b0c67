"""What a table of runs shows: its tests, its checks, its challenges and its warnings."""
