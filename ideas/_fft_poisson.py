"""Solve the Poisson equation in the basis that translations diagonalise.

It solves the same system as the dense baseline, so the two should tie in error and differ in cost.
"""

import jax
import jax.numpy as jnp

import jbench
from jbench import analytic


def fft_poisson(base: jbench.Recipe) -> jbench.Recipe:
    """Replace the model's dense Poisson solve by an FFT solve.

    Example:
        >>> jbench.compare("fft_poisson", "symmetric_periodic_poisson")
    """
    return with_poisson_checks(base.swap(solve=analytic.fft_poisson_solve), equivariant_trunk=False)


def with_poisson_checks(recipe: jbench.Recipe, equivariant_trunk: bool) -> jbench.Recipe:
    """The recipe, with checks that its solve is right and that it respects translations."""
    shape = recipe.spec.x.shape
    axes = tuple(range(1, len(shape) + 1))
    shifts = [tuple(int(axis == moved) for axis in axes) for moved in axes]

    def residual(trained: jbench.Trained) -> jax.Array:
        source = trained.apply(trained.batch.x, method="source")
        solvable = source - source.mean(axes, keepdims=True)
        return analytic.relative_residual(
            analytic.periodic_laplacian(shape), trained.predict(trained.batch.x), solvable
        )

    def commutator(trained: jbench.Trained) -> jax.Array:
        operator = analytic.periodic_laplacian(shape)
        return jnp.stack(
            [analytic.commutator_norm(operator, analytic.translation_matrix(shape, s)) for s in shifts]
        ).max()

    def equivariance(trained: jbench.Trained) -> jax.Array:
        def error(shift: tuple[int, ...]) -> jax.Array:
            return analytic.equivariance_error(
                trained.predict, trained.batch.x, lambda u: jnp.roll(u, shift, axes)
            )

        return jnp.stack([error(shift) for shift in shifts]).max()

    checks = (
        jbench.Check("solve residual", residual, at_most=1e-4, by_construction=True),
        jbench.Check("commutator with translations", commutator, at_most=1e-6, by_construction=True),
        jbench.Check(
            "translation equivariance error", equivariance, at_most=1e-3, by_construction=equivariant_trunk
        ),
    )
    return recipe.replace(checks=(*recipe.checks, *checks))
