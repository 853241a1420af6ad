"""embed: a vector for each distinct text, which its cells then carry through the fit and to any workers."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernevo.data.features import Features
from kernevo.errors import InputError, notify, recorded_warnings
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.plan import EMBEDDING_SHARE
from kernevo.kernels.string_inputs import embedded_columns
from kernevo.runtime.machine import map_on_threads
from kernevo.strings.encoders import DEFAULT_NAME, EncoderChoice, TextEncoder, encoder_for, encoder_if_any
from kernevo.strings.feature_map import CellFeatures, DescribedCell
from kernevo.svm.data import TrainingData
from kernevo.tables.columns.schema import Schema
from kernevo.tables.encoding.blocks import with_text_encoder

_MOST_CHARACTERS = 50_000_000  # the most that are embedded unasked. They take one core about ten minutes
_CHARACTERS_A_ROUND = 8_000  # for each thread, which takes about a tenth of a second
_CHARACTERS_A_TEXT = 20  # starting the network for a text takes as long as reading so many
_TIMED_SHARE = 0.1  # the pace is trusted once this share of the time for embedding has gone


class _TooSlowError(InputError):
    pass


def seconds_to_load(choice: EncoderChoice, schema: Schema) -> float:
    """Loads the encoder ahead of a fit on text, so that a time limit need not cover its download."""
    started = time.monotonic()
    if any(column.type == "text" for column in schema.used):
        with recorded_warnings():  # the search says so, if it has to do without
            encoder_if_any(choice)
    return time.monotonic() - started


def for_search(
    data: TrainingData, choice: EncoderChoice, configuration: Configuration, context: Context
) -> TrainingData:
    """The rows with the vectors that a given formula needs.

    A search also gets vectors for all text, if it can have them.
    """
    blocks = data.features.blocks
    needed = embedded_columns(configuration.given_spaces)
    text_columns = [name for name in blocks.string_names if blocks[name].type == "text"]
    wanted = text_columns if configuration.strategy.finds_structure else needed
    if not wanted:
        return data
    if choice is None and not needed and sum(map(len, _texts(data.features, wanted))) > _MOST_CHARACTERS:
        notify(
            f"The search compares text by its words alone, since there are over {_MOST_CHARACTERS:,} characters to "
            f"embed. --text-encoder {DEFAULT_NAME} (text_encoder) embeds them."
        )
        return data
    encoder = encoder_for(choice) if needed else encoder_if_any(choice)
    if encoder is None:
        return data
    try:
        return embedded(data, wanted, encoder, replace(context, deadline=context.deadline_after(EMBEDDING_SHARE)))
    except _TooSlowError as problem:
        if needed:
            raise
        notify(f"The search compares text by its words alone. {problem}")
        return data


def embedded(data: TrainingData, names: Sequence[str], encoder: TextEncoder, context: Context) -> TrainingData:
    """The rows with the vectors of these columns. It gives up as soon as it sees that it would miss the deadline."""
    features = data.features
    assert features.strings is not None
    texts = _texts(features, names)
    remembered = [text for text in texts if (encoder, text) in encoder.cache]
    vectors = dict(zip(remembered, encoder.found_in(remembered), strict=True))
    new = [text for text in texts if text not in vectors]
    vectors.update(zip(new, _vectors(new, encoder, context), strict=True))
    cells = {text: DescribedCell.of(text, {encoder.key: vector}) for text, vector in vectors.items()}
    strings = features.strings.copy()
    for place in (features.blocks[name].string_place for name in names):
        for row, text in enumerate(strings[:, place]):
            strings[row, place] = cells[text]
    features = replace(features, blocks=with_text_encoder(features.blocks, encoder), strings=strings)
    return replace(data, features=features)


def _texts(features: Features, names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(cell for name in names for cell in features.cells(name, "text")))


def _vectors(texts: list[str], encoder: TextEncoder, context: Context) -> list[CellFeatures]:
    started = time.monotonic()
    allowed = np.inf if context.deadline is None else context.deadline - started
    work = np.cumsum([len(text) + _CHARACTERS_A_TEXT for text in texts])
    vectors: list[CellFeatures] = []
    with map_on_threads(context.threads) as parallel_map:
        while (done := len(vectors)) < len(texts):
            taken = time.monotonic() - started
            if done and taken > _TIMED_SHARE * allowed and (whole := taken * work[-1] / work[done - 1]) > allowed:
                raise _TooSlowError(
                    f"Embedding {len(texts):,} texts would take about {np.ceil(whole):,.0f} s, which is more than "
                    "the time limit (--time) leaves for it."
                )
            context.progress.detail(f"Embedding text: {done:,} of {len(texts):,}")
            end = np.searchsorted(work, work[done] + _CHARACTERS_A_ROUND * context.threads)
            vectors += parallel_map(lambda text: encoder.found_in([text])[0], texts[done:end])
    return vectors
