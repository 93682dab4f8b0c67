"""Handwritten digits: 1,797 real images of 8×8 pixels, as shipped inside scikit-learn.

They are the test set of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak, in
the UCI Machine Learning Repository. The labels are theirs.
"""

import jax

import jbench

VERSION = 3


try:
    from sklearn.datasets import load_digits
except ImportError as error:
    raise jbench.InputError("The digits track needs scikit-learn: pip install scikit-learn") from error


def smoothed_cross_entropy(step: jbench.Step) -> jax.Array:
    """A tenth of each label is spread over all classes."""
    return 0.9 * jbench.losses.cross_entropy(step) - 0.1 * jax.nn.log_softmax(step.prediction).mean()


def track() -> jbench.Track:
    """With 100 training images, since on all of them the baseline makes hardly a mistake."""
    digits = load_digits()
    return jbench.Track.from_arrays(
        digits.images[..., None] / 16,
        digits.target,
        name="digits",
        model=jbench.Recipe(jbench.models.CNN(10, width=16, name="cnn_small"), loss=smoothed_cross_entropy),
        task="classification",
        stratify=False,
        n_train=100,
        n_val=270,
        n_test=224,
        steps=400,
        batch_size=32,
        lrs=(0.01, 0.03, 0.1),
        domain="images",
        structure="real 8×8 images: local patterns, ten classes",
    )
