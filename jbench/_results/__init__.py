"""What a user is handed: `Result`, the studies, `Sweep` and `Audit`. Nothing here imports JAX."""
