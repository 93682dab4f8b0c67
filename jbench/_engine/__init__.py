"""Keys in, per-seed arrays out. The engine knows no verdicts."""
