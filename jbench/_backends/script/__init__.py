"""The backend for a training that jbench does not own. It knows no JAX."""
