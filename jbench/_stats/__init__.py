"""Statistics on per-seed scores, in float64. Nothing here imports JAX."""
