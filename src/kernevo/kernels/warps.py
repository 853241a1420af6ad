"""Monotone warps learned from labels: each number is stretched where the targets change, and pressed flat elsewhere.

A warp is piecewise linear in a column's rank. The log of its slope on a segment has two parts: a slide, one for the
whole column, from the rank (0) to the number itself (1); and the segment's own bend.
"""

from dataclasses import replace

import numpy as np

from kernevo.kernels.likelihood import Adam, Likelihood
from kernevo.kernels.views import ColumnMap

_SEGMENTS = 16  # each with as many rows
_LEARNING_RATE = 0.1
_MOST_LOG_WIDTH = 2.0  # from the column's median, so that a slide does not bring its outliers back


def warped(ranks: ColumnMap, rows: np.ndarray, targets: np.ndarray, sampling_weights: np.ndarray) -> ColumnMap:
    """The rank view with a warp of each number and a weight for each column. `rows` are in that view."""
    places = ranks.warped
    scale = ranks.projection[places]
    row_ranks = rows[:, places] / scale + ranks.centre[places]
    log_widths = np.array([_log_widths(*column) for column in zip(ranks.knots, ranks.heights, strict=True)])
    slides = np.zeros((len(places), 1))
    bends = np.zeros((len(places), _SEGMENTS))
    sliding = Adam((len(places), 1), _LEARNING_RATE)
    bending = Adam((len(places), _SEGMENTS), _LEARNING_RATE)

    likelihood = Likelihood(rows, targets, sampling_weights)
    for batch in likelihood.batches():
        rises = _ramps(row_ranks[batch]) * (scale[:, None] * np.exp(slides * log_widths + bends))
        bent = rows[batch]
        bent[:, places] = rises.sum(axis=2)
        by_cell = likelihood.climb(batch, bent - bent.mean(axis=0))
        if by_cell is None:
            break
        by_log_slope = np.einsum("ij,ijk->jk", by_cell[:, places], rises)
        slides += sliding.step((by_log_slope * log_widths).sum(axis=1, keepdims=True))
        bends += bending.step(by_log_slope - by_log_slope.mean(axis=1, keepdims=True))  # the mean is the weight's

    slopes = np.exp(slides * log_widths + bends)
    centre = ranks.centre.copy()
    centre[places] = (_ramps(row_ranks).mean(axis=0) * slopes).sum(axis=1)
    heights = (_ramps(ranks.heights.T) * slopes).sum(axis=2).T
    return replace(ranks, centre=centre, projection=ranks.projection * likelihood.column_weights, heights=heights)


def _ramps(ranks: np.ndarray) -> np.ndarray:
    """How much of each segment lies below each rank. It adds an axis, and the sum along that is the rank."""
    starts = np.arange(_SEGMENTS, dtype=np.float32) / _SEGMENTS
    return np.asarray((ranks.astype(np.float32)[..., None] - starts).clip(0, 1 / _SEGMENTS))


def _log_widths(knots: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Of a column's segments in the number itself, from their median."""
    widths = np.diff(np.interp(np.linspace(0, 1, _SEGMENTS + 1), ranks, knots))
    is_spanned = widths > 0
    log_widths = np.zeros(_SEGMENTS)
    if is_spanned.any():
        log_widths[is_spanned] = np.log(widths[is_spanned] / np.median(widths[is_spanned]))
    return log_widths.clip(-_MOST_LOG_WIDTH, _MOST_LOG_WIDTH)
