"""kernevo inspect: what a model file holds, or how a data file would be read."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from kernevo.analysis.captions import compression_text, search_scores_text
from kernevo.analysis.equations import equation_text
from kernevo.analysis.terms.summaries import term_summaries
from kernevo.cli.files import chunk_and_roles, hints_of
from kernevo.cli.output import GUESSED_TARGET, column_table, show, show_json
from kernevo.cli.terms import formula_text, target_facts
from kernevo.errors import counted, listed, quoted
from kernevo.model import Model, read_model
from kernevo.model.heads import ClassHead
from kernevo.output.file_kinds import is_archive
from kernevo.output.terminal import aligned, one_line
from kernevo.tables.survey import survey

# These keep the text fit for a terminal; --json has everything.
_MOST_COLUMNS = 200
_MOST_CLASSES = 20


def run(options: Namespace) -> None:
    if options.file.endswith(".kev") or (os.path.isfile(options.file) and is_archive(options.file)):
        _inspect_model(options)
    else:
        _inspect_data(options)


def _inspect_model(options: Namespace) -> None:
    model = read_model(options.file, options.text_encoder)
    facts = _model_facts(model)
    if options.json:
        show_json(facts | options.said)
    else:
        show(_model_text(model), formula_text(model), _blend_table(model), _columns_text(facts["columns"]))


def _inspect_data(options: Namespace) -> None:
    chunk, roles = chunk_and_roles(options.file, options)
    facts = survey(
        chunk, roles, hints_of(options), not options.no_time_column, not options.no_series, options.text_encoder
    )
    if options.json:
        show_json(facts | options.said)
    else:
        show(_data_text(facts, options), _columns_text(facts["columns"]))


def _model_facts(model: Model) -> dict[str, Any]:
    """What `--json` prints of a model."""
    facts = {"task": model.task, **vars(model.origin), **target_facts(model)}
    del facts["distinct_rows"]  # only counted so far as compression needs
    del facts["descriptions"], facts["naming"], facts["law"]  # the terms and the equation have them
    del facts["rdkit_probes"]
    facts["text_encoder"] = model.encoder.text_encoder and model.encoder.text_encoder.record()
    facts["kernel"] = str(model.origin.kernel)
    facts["equation"] = equation_text(model)
    facts["terms"] = [term.as_dict() for term in term_summaries(model)]
    facts["ensemble"] = [
        {"kernel": str(member.kernel), "C": member.C, "weight": member.weight} for member in model.blend
    ]
    head = model.head
    if isinstance(head, ClassHead):
        labels = head.classes.tolist()
        facts["classes"] = labels
        facts["positive"] = labels[head.positive]
        facts["threshold"] = head.threshold
        facts["offsets"] = head.offsets.tolist()
    facts["support_vectors"] = model.expansion.support_vectors.shape[0]
    facts["compressed"] = model.compression is not None
    facts["width"] = model.schema.width
    unread = {"used": False, "note": "no kernel reads it"}
    facts["columns"] = [
        vars(column) | (unread if column.name in model.unread else {}) for column in model.schema.columns
    ]
    return facts


def _model_text(model: Model) -> str:
    origin = model.origin
    support = counted(len(model.expansion.support), "synthetic centre" if model.compression else "support vector")
    lines = [
        f"A {model.task} model of {quoted(origin.target or 'the target')}, from kernevo {origin.version}.",
        f"Fitted on {counted(origin.rows, 'row')} and {counted(model.schema.width, 'column')} by {origin.method} "
        f"with seed {origin.seed}, from {counted(origin.evaluations, 'candidate')}; {support}.",
        f"Kernel: {origin.kernel} with C {origin.C:g}",
    ]
    if origin.time_column:
        lines.append(f"{quoted(origin.time_column)} tells the time.")
    if model.schema.series and model.series:
        lines.append(f"{len(model.series):,} series are named by {listed(model.schema.series)}.")
    if model.schema.exposure:
        lines.append(f"Predictions are proportional to {quoted(model.schema.exposure)}.")
    if text_encoder := model.encoder.text_encoder:
        lines.append(f"It needs the text encoder {text_encoder.title}, whose checksum is {text_encoder.checksum}.")
    if model.compression:
        lines.append(compression_text(model))
    elif origin.search_score is not None:
        lines.append(f"In the search: {search_scores_text(model)}.")
    if isinstance(model.head, ClassHead):
        lines += _class_lines(model.head)
    return "\n".join(map(one_line, lines))


def _class_lines(head: ClassHead) -> list[str]:
    """The classes, and how the model decides between them."""
    labels = head.classes.tolist()
    lines = [f"Classes: {', '.join(map(str, labels))}"]
    if head.threshold is not None:
        positive = quoted(labels[head.positive])
        lines.append(f"It predicts {positive} above the probability threshold {head.threshold:.3g}.")
    elif head.offsets.any():
        offsets = ", ".join(f"{offset:.2f}" for offset in head.offsets)
        lines.append(f"Added to the log probabilities to decide: {offsets}")
    return lines


def _blend_table(model: Model) -> str:
    rows = [[f"{member.weight:.2f}", f"{member.C:g}", str(member.kernel)] for member in model.blend]
    return aligned([["weight", "C", "kernel"], *rows], left=(2,))


def _data_text(facts: Mapping[str, Any], options: Namespace) -> str:
    """Puts what `survey` found into words."""
    target = quoted(facts["target"])
    is_libsvm = facts["index_base"] is not None
    if not options.target and not is_libsvm:
        target += GUESSED_TARGET
    lines = [
        f"{counted(facts['rows'], 'row')}, {counted(len(facts['columns']), 'column')} beside the target.",
        f"Target {target}: {facts['task'] or 'not usable'}.",
    ]
    if facts["classes"]:
        counts = [f"{quoted(label)} {n_rows:,}" for label, n_rows in facts["classes"].items()]
        lines.append(f"Classes: {', '.join(counts[:_MOST_CLASSES])}")
    return "\n".join(lines)


def _columns_text(columns: Sequence[Mapping[str, Any]]) -> str | None:
    """Tabulates the columns that `--json` lists, if there are any."""
    if not columns:
        return None
    rows = []
    for column in columns:
        used = "yes" if column["used"] else "no"
        rows.append([column["name"], column["type"], f"{column['missing']:,}", used, column["note"]])
    return column_table(["column", "type", "missing", "used", "note"], rows, _MOST_COLUMNS, left=(0, 1, 3, 4))
