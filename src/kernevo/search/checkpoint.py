"""A search's evaluations on disk.

Strategies are deterministic, so a search resumes by running again from its seed and looking its evaluations up.
"""

import hashlib
import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from kernevo.errors import InputError, notify, warn
from kernevo.kernels import Kernel, parse_kernel
from kernevo.model.archive import FORMAT_VERSION, reading_archive, require, write_archive
from kernevo.model.migrations import migrated_checkpoint
from kernevo.output.files import PathLike, check_writable, replacing
from kernevo.search.candidates import Evaluation, Proposal, Verdict, finite_or_none
from kernevo.search.evaluator import Objective
from kernevo.version import __version__

_SECONDS_BETWEEN_SAVES = 2.0
_INHERITED = 6  # half a population of `auto`
_SAW_LABELS = "#"

#: The settings that change when a table is read differently. A target that is read anew may change the default metric.
_FROM_THE_TABLE = {
    "data",
    "positive class",
    "class weights",
    "metric",
    "time column",
    "folds",
    "target transform",
    "columns of strings",
}


class Checkpoint:
    """A file that a search saves to and resumes from.

    Parameters
    ----------
    path : str or path
    settings : mapping
        All that the evaluations depend on, as plain values. A file made with others is refused.
    seed : int
    is_seed_given : bool
        If not, the file's seed is taken.

    Attributes
    ----------
    seed : int
    rows : int or None
        The size of the search's sample, where a time limit cut it.
    inherited : tuple of Kernel
        The best kernels of a file that another search wrote. They seed this one.
    """

    def __init__(self, path: PathLike, settings: Mapping[str, Any], seed: int, is_seed_given: bool) -> None:
        self.path = path
        self.settings = json.loads(json.dumps(settings))
        self.seed = seed
        self.rows: int | None = None
        self.inherited: tuple[Kernel, ...] = ()
        self.is_resumed = os.path.exists(path) and os.path.getsize(path) > 0
        self._evaluations: dict[tuple[str, float], Evaluation] = {}
        self._probe: float | None = None
        self._search: str | None = None
        self._format_version = FORMAT_VERSION
        self._saved_at = -math.inf
        self._is_unsaved = False
        check_writable(path)
        if not self.is_resumed:
            return
        changed = [name for name, value in self._read().items() if self.settings.get(name) != value]
        is_read_otherwise = "data" in changed or self.settings.get("loss")  # no earlier release had a loss to choose
        if self._format_version != FORMAT_VERSION and is_read_otherwise:
            changed = [name for name in changed if name not in _FROM_THE_TABLE]
        if is_seed_given and self.seed != seed:
            changed.append("seed")
        if changed:
            raise self._refusal(changed)

    def _refusal(self, changed: list[str]) -> InputError:
        return InputError(
            f"The checkpoint {os.fspath(self.path)} belongs to a search with different {' and '.join(changed)}. "
            "Restore those to resume it, or give another path."
        )

    def _read(self) -> dict[str, Any]:
        """Takes over the file's state, and returns its settings."""
        with reading_archive(self.path, "checkpoint") as archive:
            manifest = migrated_checkpoint(archive.manifest)
            self._format_version = manifest["format_version"]
            self.seed = manifest["seed"]
            require(type(self.seed) is int and self.seed >= 0, "the seed is invalid")
            for formula, C, status, score, seconds, reason in manifest["verdicts"]:
                is_valid = status in get_args(Verdict) and (score is not None or status != "ok")
                require(is_valid, "an evaluation is invalid")
                score = -math.inf if score is None else float(score)
                self._evaluations[str(formula), float(C)] = Evaluation(status, score, float(seconds), str(reason))
            self.rows = manifest["rows"]
            require(self.rows is None or (type(self.rows) is int and self.rows > 1), "the sample size is invalid")
            self._probe = None if manifest["probe"] is None else float(manifest["probe"])
            self._search = manifest["search"]
            self.inherited = tuple(map(parse_kernel, manifest["inherited"]))
            return dict(manifest["settings"])

    def match(self, objective: Objective) -> None:
        """Makes sure that the stored evaluations are what this objective would give.

        A scorer of the user's is known only by its answers. From a file of another release, or with other folds, the
        best kernels are inherited and the evaluations are not.
        """
        probe = objective.scoring.probe(objective.validation)
        if probe is not None and self._probe is not None and not _is_same_score(probe, self._probe):
            raise self._refusal(["scores from its scorer"])
        self._probe = probe
        search = _digest_of(objective)
        if self.is_resumed and search != self._search:
            self._inherit()
        self._search = search

    def _inherit(self) -> None:
        copy = f"{os.fspath(self.path)}.version-{self._format_version}"
        with replacing(copy) as stream:
            stream.write(Path(self.path).read_bytes())
        best_first = sorted(self._evaluations.items(), key=lambda item: -item[1].score)
        formulas = [formula for (formula, _), evaluation in best_first if evaluation.status == "ok"]
        formulas = [formula for formula in dict.fromkeys(formulas) if not formula.startswith(_SAW_LABELS)]
        self.inherited = tuple(map(parse_kernel, formulas[:_INHERITED]))
        self._evaluations.clear()
        notify(
            f"The checkpoint {os.fspath(self.path)} is from another release, or was scored on other folds. "
            f"Its best kernels seed a new search, and it is kept as {copy}."
        )

    def recall(self, proposal: Proposal) -> Evaluation | None:
        return self._evaluations.get(_key_of(proposal))

    def note(self, proposal: Proposal, evaluation: Evaluation) -> None:
        without_values = Evaluation(evaluation.status, evaluation.score, evaluation.seconds, evaluation.reason)
        self._evaluations[_key_of(proposal)] = without_values
        self._is_unsaved = True

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if not self._is_unsaved:
            return
        manifest = {
            "seed": self.seed,
            "settings": self.settings,
            "rows": self.rows,
            "probe": self._probe,
            "search": self._search,
            "inherited": [str(kernel) for kernel in self.inherited],
            "verdicts": [
                [*key, evaluation.status, finite_or_none(evaluation.score), evaluation.seconds, evaluation.reason]
                for key, evaluation in self._evaluations.items()
            ],
        }
        try:
            write_archive(self.path, "checkpoint", manifest, {})
            self._is_unsaved = False
        except (OSError, InputError) as problem:  # a full disk must not cost the search itself
            warn(f"The checkpoint could not be saved: {problem}")
        self._saved_at = time.monotonic()


def _key_of(proposal: Proposal) -> tuple[str, float]:
    """A proposal's key in the file.

    A kernel with counterparts saw the labels. It is marked, since it must never come back as a seed without them.
    """
    if not proposal.counterparts:
        return str(proposal.kernel), proposal.C
    digest = hashlib.sha256(repr(proposal.counterparts).encode(errors="backslashreplace")).hexdigest()[:16]
    return f"{_SAW_LABELS}{digest} {proposal.kernel}", proposal.C


def _digest_of(objective: Objective) -> str:
    """A digest of what a score depends on beside the settings: the release, the folds, and the order of the rows."""
    ranks = np.unique(objective.data.y, return_inverse=True)[1].astype("<i8")
    return hashlib.sha256(__version__.encode() + ranks.tobytes() + objective.folds.validation.tobytes()).hexdigest()


def _is_same_score(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-12)
