"""The table of runs: typed records of what was trained and measured. It trains nothing."""
