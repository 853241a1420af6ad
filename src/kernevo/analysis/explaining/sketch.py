"""A quick stand-in for a model, on a few of its support vectors. Reasons need hundreds of predictions for a row."""

from dataclasses import replace

import numpy as np

from kernevo.analysis.columns import SeenColumns
from kernevo.data.features import Features, is_sparse
from kernevo.model.expansion import Expansion, Member
from kernevo.runtime.machine import serial_blas

_SIZES = (64, 96, 128, 192, 256, 384)
_LEAST_SAVING = 2.5  # a sketch must have this many times fewer support vectors than the model
_FITTING_ROWS = 1200
_CHECKING_ROWS = 200
_TOLERANCE = 0.04  # of the outputs' deviation
_LOOSE_TOLERANCE = 0.1
_MANY_SUPPORT_VECTORS = 1_500
_RIDGE = 1e-11  # of the mean sum of squares


def sketch_of(expansion: Expansion, columns: SeenColumns, background: Features) -> Expansion:
    """The smallest sketch that follows the model closely on rows like the walks', or the model itself if none does.

    A model with many support vectors would be very slow, so its sketch may be looser.
    """
    support = expansion.support
    sizes = [size for size in _SIZES if size * _LEAST_SAVING <= len(support)]
    if not sizes or not len(columns) or is_sparse(support.matrix) or expansion.string_places() or expansion.key:
        return expansion
    rng = np.random.default_rng(0)
    count = _FITTING_ROWS + _CHECKING_ROWS
    is_donated = rng.random((count, len(columns))) < rng.random((count, 1))
    rows = columns.mixed(
        support[rng.integers(len(support), size=count)],
        background[rng.integers(len(background), size=count)],
        is_donated,
    )
    centres = support[rng.permutation(len(support))[: sizes[-1]]]
    parts = expansion.by_member(rows)
    grams = [expansion.gram(member.kernel, rows[:_FITTING_ROWS], centres) for member in expansion.members]
    if not (np.isfinite(parts).all() and np.isfinite(grams).all()):
        return expansion
    expected = parts[:, _FITTING_ROWS:].sum(axis=0)
    variance = expected.var(axis=0).mean()
    sketches = []
    errors = []
    with serial_blas():
        for size in sizes:
            members = tuple(
                _imitating(member, gram[:, :size], part[:_FITTING_ROWS] / member.weight)
                for member, gram, part in zip(expansion.members, grams, parts, strict=True)
            )
            sketch = Expansion(centres[:size], expansion.maps, members, edges=expansion.edges)
            sketches.append(sketch)
            errors.append(np.square(sketch(rows[_FITTING_ROWS:]) - expected).mean())
            if errors[-1] <= _TOLERANCE**2 * variance:
                return sketch
    loose = [sketch for sketch, error in zip(sketches, errors, strict=True) if error <= _LOOSE_TOLERANCE**2 * variance]
    return loose[0] if loose and len(support) >= _MANY_SUPPORT_VECTORS else expansion


def _imitating(member: Member, gram: np.ndarray, values: np.ndarray) -> Member:
    """A copy of the member whose coefficients fit `values` by least squares."""
    means = gram.mean(axis=0)
    design = gram - means
    normal = design.T @ design
    ridge = _RIDGE * normal.diagonal().mean() or 1.0
    coefficients = np.linalg.solve(normal + ridge * np.eye(len(normal)), design.T @ values)
    return replace(member, coefficients=coefficients, intercepts=values.mean(axis=0) - means @ coefficients)
