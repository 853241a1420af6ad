"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from kernevo.errors import InputError
from kernevo.files import check_writable
from kernevo.terminal import aligned, printable


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show(*paragraphs: str | None) -> None:
    print(printable("\n\n".join(filter(None, paragraphs))))


def show_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def score_table(corner: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    from kernevo.report.scores import TITLES, score_text

    metrics = [metric for metric in next(iter(rows.values())) if metric in TITLES and metric != "balanced_accuracy"]
    body = [[name, *(score_text(metric, scores[metric]) for metric in metrics)] for name, scores in rows.items()]
    return aligned([[corner, *(TITLES[metric] for metric in metrics)], *body])


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Before any work: each can be written, and none would replace an input or another."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        check_writable(path)
        if os.path.realpath(path) in taken and not os.path.realpath(path).startswith("/dev/"):
            raise InputError(f"Cannot write {path}: this command already uses that file. Give another name.")
        taken.add(os.path.realpath(path))
