"""Many comparisons, each isolated from the others and saved as it ends."""
