"""Runs a `Learner` for many seeds and hyperparameters. It knows no Flax, optax, arms or verdicts."""
