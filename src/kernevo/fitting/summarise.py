"""What a model keeps about its training rows: their ranges, their distributions, a few of them, and its terms."""

from dataclasses import replace

import numpy as np

from kernevo import limits
from kernevo.analysis.background import representatives
from kernevo.analysis.terms.continuation import edges_of
from kernevo.analysis.terms.parts import Parts, has_parts
from kernevo.analysis.terms.sentences import sentences_of
from kernevo.data.distinct import distinct_rows
from kernevo.model.fitted import Model
from kernevo.tables.checks.repeats import tallied_counts
from kernevo.tables.checks.time_order import trending_columns
from kernevo.tables.columns.schema import Table
from kernevo.tables.encoding.distributions import distributions_of
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.encoding.ranges import Ranges
from kernevo.tables.labelled import Dataset

_SAMPLE_ROWS = 3 * limits.CENTRES  # enough to tell how many centres the distinct rows allow
_SAMPLE_CELLS = 2**21
_FEWEST_SAMPLE_ROWS = 800


def with_summaries(model: Model, dataset: Dataset, keep_outliers: bool) -> Model:
    encoder = model.encoder
    typical = _typical_rows(dataset)
    size = int(np.clip(_SAMPLE_CELLS / max(encoder.width, 1), _FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS))
    sample = encoder(typical[np.random.default_rng(0).permutation(len(typical))[:size]])
    model = replace(
        model,
        expansion=replace(model.expansion, background=representatives(model.expansion.support, sample)),
        origin=replace(model.origin, distinct_rows=len(distinct_rows(sample.matrix, sample.keys)[0])),
    )
    if encoder.sparse:
        return model
    trending = trending_columns(dataset.table, dataset.ranked_targets())
    time_place = None if dataset.time_column is None else dataset.time_column.place
    ranges = Ranges.of(dataset.table, encoder, trending, time_place)
    encoder = _for_new_rows(encoder, ranges, keep_outliers)
    return replace(model, encoder=encoder, ranges=ranges, distributions=distributions_of(typical, encoder.levels))


def with_terms(model: Model, dataset: Dataset, threads: int) -> Model:
    """The model with its terms' shares and sentences.

    If the search named the terms, their curves also set the model's edges.
    """
    if not model.origin.has_signal or not has_parts(model):
        return model
    parts = Parts.on(model, dataset, threads)
    origin = replace(model.origin, shares=parts.shares, descriptions=sentences_of(parts))
    edges = edges_of(parts, model) if origin.naming and not origin.law else None
    return replace(model, origin=origin, expansion=replace(model.expansion, edges=edges))


def _for_new_rows(encoder: Encoder, ranges: Ranges, keep_outliers: bool) -> Encoder:
    """The encoder for new rows.

    It takes a value far out of range as missing, and a missing time as the latest in training.
    """
    if ranges.time_place is not None:
        fill = np.where(encoder.kept == ranges.time_place, ranges.high[ranges.time_place], encoder.fill)
        encoder = replace(encoder, fill=fill)
    return ranges.applied_to(encoder, takes_slips_as_missing=not keep_outliers)


def _typical_rows(dataset: Dataset) -> Table:
    """Rows as new ones will come: without weights, unless those are counts."""
    if dataset.plain_sample is not None:
        return dataset.plain_sample
    counts = tallied_counts(dataset.table, dataset.numeric_targets(), dataset.weight)
    return dataset.table if counts is None else dataset.table[np.repeat(np.arange(len(counts)), counts)]
