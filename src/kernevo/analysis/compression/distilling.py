"""A model on a few hundred synthetic centres, with no training row in it."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from kernevo import limits
from kernevo.analysis.background import representatives
from kernevo.analysis.columns import SeenColumns
from kernevo.analysis.compression.centres import (
    ROWS_A_CENTRE,
    centres_of,
    distances_among,
    distinct_support,
    further_centres,
    rows_near,
    with_numbers_redrawn,
)
from kernevo.analysis.compression.hidden_levels import NO_LEVEL, HiddenLevels, training_counts
from kernevo.analysis.compression.imitation import TransferSet, imitation
from kernevo.analysis.explaining.importance import importances_of
from kernevo.analysis.terms.summaries import shares_and_descriptions
from kernevo.data.features import Features, is_sparse
from kernevo.errors import InputError, counted, listed, quoted, warn
from kernevo.model.conformal import ClassSets, Intervals, Scores
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead, Head, ValueHead, softmax
from kernevo.model.summaries import Compression, Movement
from kernevo.runtime.machine import serial_blas

_USUAL_SOURCES = 3_000  # support vectors that centres and the transfer set are made from; their distances are all held
_TRANSFER_ROWS = 7_000
_TRANSFER_ROWS_A_CENTRE = 6
_TRANSFER_CELLS = 2**25
_VALIDATE_EVERY = 8  # of the sources, with the rows that are made from them
_TYPICAL_SHARE = 0.3  # of the training rows: fewer support vectors than this do not stand for them
_LEAST_CURVATURE = 0.01  # so that a row whose class is certain still counts a little
_TOLERANCE = 0.01  # of the model's own loss
_LARGE_MOVE = 0.08  # on average: of a probability, or of the target's deviation
_CALIBRATING_STEPS = 30


def compressed(model: Model, centres: int) -> Model:
    """A copy of the model on at most `centres` centres. Its `compression` says how far the outputs moved."""
    _check_compressible(model, centres)
    with serial_blas():
        small, movement = _distilled(model, int(centres))
    _warn_of_large_moves(model, movement)
    compression = Compression(len(model.expansion.support), movement, importances_of(model))
    shares, descriptions = shares_and_descriptions(model)
    origin = replace(model.origin, shares=shares, descriptions=descriptions, blend_score=None)
    series = None if model.schema.series else model.series  # the series' names might reveal hidden levels
    return replace(small, origin=origin, compression=compression, formula_head=None, series=series)


def _check_compressible(model: Model, centres: object) -> None:
    if isinstance(centres, bool) or not isinstance(centres, Integral) or not 1 <= int(centres) <= limits.CENTRES:
        raise InputError(f"centres (--centres) is a whole number from 1 to {limits.CENTRES:,}, not {quoted(centres)}.")
    if strings := model.schema.strings:
        raise InputError(
            f"A model on the text, molecules or sequences in {listed(strings)} cannot be compressed: "
            "no string lies between others, so its centres would be training rows."
        )
    if model.expansion.key:
        raise InputError("A model of many series cannot be compressed: each is forecast from its own rows.")
    if model.compression:
        raise InputError("This model is compressed already. Compress the full one again, with other centres.")


def _distilled(model: Model, n_centres: int) -> tuple[Model, Movement]:
    """The model with another expansion and calibration, and how far that moved its outputs."""
    teacher = model.expansion
    sources = distinct_support(teacher)[: max(_USUAL_SOURCES, ROWS_A_CENTRE * n_centres)]
    if len(sources) < ROWS_A_CENTRE:
        raise InputError(
            f"A centre is made of {ROWS_A_CENTRE} distinct rows, and the model has {counted(len(sources), 'such row')}."
        )
    distances = distances_among(teacher, sources)
    pool = centres_of(sources, distances)
    allowed = min(n_centres, (model.origin.distinct_rows or 0) // ROWS_A_CENTRE)
    if allowed > len(pool) and not is_sparse(sources.matrix):
        pool = pool.followed_by(further_centres(sources, distances, allowed - len(pool)))
    transfer = _transfer_set(model, sources, distances, n_centres)
    del distances
    hidden = HiddenLevels.of(model, training_counts(model))
    pool = hidden.as_unseen(pool, model, NO_LEVEL)
    transfer = replace(transfer, rows=hidden.as_unseen(transfer.rows, model))
    student = imitation(teacher, pool, n_centres, transfer, _tolerance(model, transfer))
    typical_rows = sources if teacher.background is None else teacher.support[teacher.background]
    student = replace(student, background=representatives(student.support, typical_rows))

    new_values = student(transfer.rows)
    head = _recalibrated(model.head, transfer.values, new_values)
    is_validation = transfer.is_validation
    comparison = (model.head, transfer.values[is_validation], head, new_values[is_validation])
    conformal = None if model.conformal is None else _widened(model.conformal, *comparison)
    small = replace(model, expansion=student, head=head, conformal=conformal)
    hidden = HiddenLevels.of(small, hidden.counts)  # it may have fewer kernels, and so need fewer levels
    return hidden.removed_from(small), _movement(*comparison)


def _transfer_set(model: Model, sources: Features, distances: np.ndarray, n_centres: int) -> TransferSet:
    """The rows on which to imitate the model: the sources, followed by synthetic rows near them."""
    n_rows = min(
        max(_TRANSFER_ROWS, _TRANSFER_ROWS_A_CENTRE * n_centres), _TRANSFER_CELLS // min(sources.width, limits.WIDE)
    )
    origins = np.resize(np.arange(len(sources)), max(n_rows, 2 * len(sources)))
    rng = np.random.default_rng(0)
    near = rows_near(sources, distances, origins[len(sources) :], SeenColumns.of(model), rng)
    if model.distributions is not None and len(sources) < _TYPICAL_SHARE * min(
        model.origin.distinct_rows or 0, _USUAL_SOURCES
    ):
        near = with_numbers_redrawn(near, model, rng)
    rows = sources.followed_by(near)
    values = model.expansion(rows)
    is_finite = np.isfinite(values).all(axis=1)
    values[~is_finite] = 0
    return TransferSet(rows, values, _curvatures(model.head, values) * is_finite, origins % _VALIDATE_EVERY == 0)


def _curvatures(head: Head, values: np.ndarray) -> np.ndarray:
    """About how much the loss rises in each row, for a unit of squared error in its decision values."""
    if isinstance(head, ValueHead):
        return np.ones(len(values))
    likeliest = head.probabilities(values).max(axis=1)
    return np.asarray(head.slope**2 * (likeliest * (1 - likeliest) + _LEAST_CURVATURE) / 2)


def _tolerance(model: Model, transfer: TransferSet) -> float:
    """The squared error in the decision values that is small beside the model's own errors."""
    conformal = model.conformal
    if conformal is None:
        return 0.0
    scores = conformal.scores.quantiles
    if isinstance(conformal, Intervals):
        if model.value_head.has_log_link or model.schema.exposure:  # its errors are on another scale
            return _TOLERANCE**2
        unit = conformal.difficulty.typical * conformal.scale.scale / model.value_head.scale
        return _TOLERANCE * float(np.square(unit * scores).mean())
    log_loss = -np.log(np.maximum(1 - scores, 1 / conformal.scores.n_rows)).mean()
    return float(_TOLERANCE * log_loss / transfer.weight.mean() * max(model.head.n_outputs / 2, 1))


def _recalibrated(head: Head, old_values: np.ndarray, new_values: np.ndarray) -> Head:
    """Calibrates the head on the new values. A model has no labels, so its own old outputs are the targets."""
    if isinstance(head, ValueHead):
        if head.transform is None:
            return head
        new_total = head.predictions(new_values).sum()
        factor = head.predictions(old_values).sum() / new_total if new_total > 0 else 1.0
        return replace(head, smearing_factor=float(head.smearing_factor * factor))
    expected = head.probabilities(old_values)
    scores = head.scores(new_values)
    # Newton's method on the cross-entropy, for the slope and the biases in turn.
    for _ in range(_CALIBRATING_STEPS):
        stated = softmax(head.slope * scores + head.biases)
        deviations = scores - (stated * scores).sum(axis=1, keepdims=True)
        curvature = (stated * np.square(deviations)).sum()
        step = ((expected - stated) * scores).sum() / curvature if curvature > 0 else 0.0
        slope = float(head.slope + np.clip(step, -head.slope / 2, head.slope / 2))
        stated = softmax(slope * scores + head.biases)
        biases = head.biases + np.log((expected.sum(axis=0) + 1) / (stated.sum(axis=0) + 1))
        head = replace(head, slope=slope, biases=biases)
    return head


def _movement(old_head: Head, old_values: np.ndarray, head: Head, values: np.ndarray) -> Movement:
    if isinstance(head, ClassHead) and isinstance(old_head, ClassHead):
        moves = np.abs(head.probabilities(values) - old_head.probabilities(old_values)).max(axis=1)
        changed = float(np.mean(head.codes(values) != old_head.codes(old_values)))
        return Movement(float(moves.mean()), float(moves.max()), changed)
    moves = np.abs(head.predictions(values) - old_head.predictions(old_values))
    return Movement(float(moves.mean()), float(moves.max()), None)


def _warn_of_large_moves(model: Model, movement: Movement) -> None:
    head = model.head
    if isinstance(head, ValueHead):
        low, high = head.labels(np.array([-0.5, 0.5]))
        is_large = movement.mean > _LARGE_MOVE * (high - low)
    else:
        is_large = movement.mean > _LARGE_MOVE
    if is_large:
        warn("The compressed model follows the full one poorly. Try more centres, and score it before you ship it.")


def _widened(
    conformal: ClassSets | Intervals, old_head: Head, old_values: np.ndarray, head: Head, values: np.ndarray
) -> ClassSets | Intervals:
    """A copy of the intervals or sets, whose scores allow for how far compression moved the outputs."""
    scores = conformal.scores
    if isinstance(conformal, Intervals):
        ends = [conformal.scale.targets(each) for each in (old_head.predictions(old_values), head.predictions(values))]
        moves = np.subtract(*ends) / conformal.difficulty.typical
        shuffled = np.random.default_rng(0).permutation(np.resize(np.r_[moves, -moves], len(scores.quantiles)))
        widened = np.maximum(np.sort(np.abs(scores.quantiles + shuffled)), scores.quantiles)
        return replace(conformal, scores=Scores(widened, scores.n_rows))
    # Each new bound takes in as much of the full model's probability as the old one did.
    assert isinstance(head, ClassHead)
    assert isinstance(old_head, ClassHead)
    expected = old_head.probabilities(old_values)
    stated = head.probabilities(values)

    def matched(scores: Scores, classes: slice | int) -> Scores:
        masses = expected[:, classes].ravel()
        old_scores, old_masses = _cumulative(1 - masses, masses)
        new_scores, new_masses = _cumulative(1 - stated[:, classes].ravel(), masses)
        moved = np.interp(np.interp(scores.quantiles, old_scores, old_masses), new_masses, new_scores)
        return Scores(np.maximum(moved, scores.quantiles), scores.n_rows)

    by_class = tuple(own and matched(own, code) for code, own in enumerate(conformal.by_class))
    return ClassSets(matched(scores, slice(None)), by_class)


def _cumulative(scores: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(scores)
    return scores[order], np.cumsum(masses[order])
