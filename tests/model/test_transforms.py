"""A transformed target's head: there and back, and beyond the training range."""

import numpy as np
import pytest

from kernevo.model.heads import ValueHead
from kernevo.model.losses import SquaredError
from kernevo.model.transforms import Transform

Y = np.array([0.5, 2.0, 30.0, 400.0])
CURVES = {Transform.LOG: np.log, Transform.SQRT: np.sqrt}


@pytest.mark.parametrize("transform", Transform)
def test_targets_are_the_standardised_transform(transform):
    weight = np.array([1, 3, 2, 1])
    curve = CURVES[transform](np.repeat(Y, weight))
    head = ValueHead.of(Y, weight, SquaredError(transform))
    np.testing.assert_allclose(head.targets(np.repeat(Y, weight)), (curve - curve.mean()) / curve.std())


@pytest.mark.parametrize("transform", Transform)
def test_labels_undo_targets_above_the_training_range_too(transform):
    head = ValueHead.of(Y, np.ones(4), SquaredError(transform))
    y = np.geomspace(0.01, 1e6, 50)
    np.testing.assert_allclose(head.labels(head.targets(y)), y)


@pytest.mark.parametrize(("transform", "slope"), [(Transform.LOG, 400), (Transform.SQRT, 40)])
def test_the_inverse_follows_its_tangent_above_the_largest_target(transform, slope):
    beyond = np.array([0.0, 1.0, 1000.0])
    np.testing.assert_allclose(transform.inverse(CURVES[transform](400) + beyond, 400), 400 + slope * beyond)


@pytest.mark.parametrize("transform", Transform)
def test_the_inverse_never_turns_back_or_below_zero(transform):
    values = transform.inverse(np.linspace(-1000, 1000, 2001), 400)
    assert (np.diff(values) >= 0).all()
    assert values.min() == 0
