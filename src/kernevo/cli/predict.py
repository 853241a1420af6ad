"""kernevo predict: a saved model's predictions for a data file."""

import time
from argparse import Namespace
from collections.abc import Iterator

from kernevo.cli.files import hints_of, layout_of
from kernevo.cli.output import check_outputs, rows_output, tell, tell_unless_quiet
from kernevo.cli.rows import write_text, writer_for
from kernevo.errors import InputError, counted, quoted
from kernevo.model import Model, read_model
from kernevo.output.file_kinds import PREDICTIONS
from kernevo.output.files import access_to
from kernevo.serving.scoring_files import Request, Scored, frames, scored_chunks

_SECONDS_BETWEEN_LINES = 2.0  # between lines of progress, so that a short run prints none
_SLOW_ROWS = 512  # rows in a chunk when each gets reasons or neighbours, so that progress shows


def run(options: Namespace) -> None:
    check_outputs([(options.out, PREDICTIONS)], [options.model, options.data])
    write = writer_for(options.out, "predict")
    model = read_model(options.model, options.text_encoder)
    if options.threshold is not None:
        model = model.with_threshold(options.threshold)
        _check_threshold_class(model, options.positive)
    request = Request(
        coverage=options.interval,
        reasons=options.explain,
        neighbours=options.neighbours,
        top=options.top,
        positive=options.positive,
        are_labels_text=write is write_text,
    )
    request.check(model)
    chunks = scored_chunks(model, options.data, layout_of(options), hints_of(options), options.keep, options.jobs)
    if request.is_slow:
        chunks = (part for chunk in chunks for part in chunk.parts(_SLOW_ROWS))
    if not options.quiet:
        chunks = _with_progress(chunks)
    n_rows = 0
    with rows_output(options.out, access_to(options.data)) as stream:
        n_rows = write(frames(model, chunks, request, options.jobs), stream)
    if options.out:
        tell_unless_quiet(options, f"Wrote {counted(n_rows, 'row')} to {options.out}.")


def _check_threshold_class(model: Model, positive: str | None) -> None:
    head = model.class_head
    if Request(positive=positive).positive_code(head) != head.positive:
        raise InputError(
            f"--threshold is a probability of the model's positive class, {quoted(head.classes[head.positive])}, but "
            f"--positive names {quoted(positive)}. Leave one out."
        )


def _with_progress(chunks: Iterator[Scored]) -> Iterator[Scored]:
    """Passes the chunks on, and now and then says how many rows are done."""
    n_rows = 0
    started = time.monotonic()
    last_shown = started
    for chunk in chunks:
        yield chunk
        n_rows += len(chunk.table)
        now = time.monotonic()
        if now - last_shown > _SECONDS_BETWEEN_LINES:
            tell(f"{n_rows:,} rows, {n_rows / (now - started):,.0f} a second")
            last_shown = now
