"""Give the model only a rotation invariant of each point.

The point is lifted to the degree-d symmetric power of the plane and projected on its lowest harmonic,
which for an even degree is a multiple of r^d.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench import analytic


class InvariantHead(nn.Module):
    head: nn.Module
    degree: int

    def features(self, points: jax.Array) -> jax.Array:
        return analytic.rotation_invariants(analytic.symmetric_power_features(points, self.degree))[:, :1]

    def __call__(self, points: jax.Array) -> jax.Array:
        return self.head(self.features(points))


def symmetric_power(base: jbench.Recipe, degree: int = 4) -> jbench.Recipe:
    """Put the scalar invariant of symmetric-power features in front of the baseline's model.

    Example:
        >>> jbench.compare("symmetric_power", "binary_symmetric_power_regression")
    """
    return with_invariant_model(base, InvariantHead(base.model, degree), degree)


def with_invariant_model(base: jbench.Recipe, model: nn.Module, degree: int) -> jbench.Recipe:
    """`base` with a model that has a `features` method, and the checks of its algebra and symmetry."""
    if getattr(base.spec.x, "shape", None) != (2,) or not isinstance(base.model, nn.Module):
        raise jbench.NotApplicable("needs planar points, of shape (2,), and a Linen model to use as the head")

    def substitution(trained: jbench.Trained) -> jax.Array:
        matrix = jax.random.normal(trained.key, (2, 2))
        return analytic.equivariance_error(
            lambda points: analytic.symmetric_power_features(points, degree),
            trained.batch.x,
            lambda points: points @ matrix.T,
            lambda features: features @ analytic.symmetric_power(matrix, degree).T,
        )

    def composition(trained: jbench.Trained) -> jax.Array:
        a, b = jax.random.normal(trained.key, (2, 2, 2))
        rho_a, rho_b, rho_ab = (analytic.symmetric_power(matrix, degree) for matrix in (a, b, a @ b))
        # Against the factors' size: their product can nearly cancel, and rounding does not.
        return jnp.linalg.norm(rho_a @ rho_b - rho_ab) / (jnp.linalg.norm(rho_a) * jnp.linalg.norm(rho_b))

    def invariance(trained: jbench.Trained, method: str) -> jax.Array:
        angle = jax.random.uniform(trained.key, minval=0.3, maxval=6.0)
        rotation = jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])
        return analytic.equivariance_error(
            lambda x: trained.apply(x, method=method), trained.batch.x, lambda x: x @ rotation.T, lambda y: y
        )

    errors = {
        "polynomial substitution error": substitution,
        "composition error": composition,
        "feature rotation error": lambda trained: invariance(trained, "features"),
        "prediction rotation error": lambda trained: invariance(trained, "__call__"),
    }
    tolerance = 1e-10 if base.spec.x.dtype == jnp.float64 else 1e-4
    checks = [jbench.Check(name, fn, at_most=tolerance, by_construction=True) for name, fn in errors.items()]
    return base.replace(model=model, checks=(*base.checks, *checks))
