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
from kernevo.output.files import PathLike, check_writable, replacing
from kernevo.search.candidates import Evaluation, Proposal, Status, finite_or_none, loss_of
from kernevo.search.evaluator import Objective
from kernevo.svm.stopping import Stop

_SECONDS_BETWEEN_SAVES = 2.0
_CHECKED = 3  # of a version-1 file's best candidates, which are evaluated again
_INHERITED = 6  # half a population of `auto`
_TWINNED = "#"
# Another release's solver stops elsewhere within the tolerance. That moves a score by this share of the loss at most,
_SOLVER_SLACK = 0.01
_FLIPPED_ROWS = 2.0  # or puts so many rows across the boundary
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
_FROM_AN_EARLIER_RELEASE = "is from an earlier release, which read, split or searched these rows in another way"
_ON_OTHER_FOLDS = "was scored on other folds of these rows, as happens on another kind of processor"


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
    revision : int
        The strategy's. A file made by another revision cannot be replayed.

    Attributes
    ----------
    seed : int
    rows : int or None
        The size of the search's sample, where a time limit cut it.
    inherited : tuple of Kernel
        The best kernels of a file that could not be replayed. They seed the search.
    states : dict
        What a strategy's own work came to, as plain values, so that it need not be done again.
    """

    def __init__(
        self, path: PathLike, settings: Mapping[str, Any], seed: int, is_seed_given: bool, revision: int = 1
    ) -> None:
        self.path = path
        self.settings = json.loads(json.dumps(settings))
        self.seed = seed
        self.rows: int | None = None
        self.inherited: tuple[Kernel, ...] = ()
        self.states: dict[str, Any] = {}
        self.is_resumed = os.path.exists(path) and os.path.getsize(path) > 0
        self._revision = revision
        self._evaluations: dict[tuple[str, float], Evaluation] = {}
        self._probe: float | None = None
        self._split: str | None = None
        self._format_version: int | None = None
        self._can_replay = True
        self._saved_at = -math.inf
        self._is_unsaved = False
        check_writable(path)
        if not self.is_resumed:
            return
        changed = [name for name, value in self._read().items() if self.settings.get(name) != value]
        if self._format_version != FORMAT_VERSION and "data" in changed:  # its release read the table otherwise
            self._can_replay = False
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
            manifest = archive.manifest
            self._format_version = manifest["format_version"]
            self._can_replay = manifest.get("revision", 1) == self._revision
            self.seed = manifest["seed"]
            require(type(self.seed) is int and self.seed >= 0, "the seed is invalid")
            for formula, C, status, score, seconds, reason in manifest["verdicts"]:
                is_valid = status in get_args(Status) and (score is not None or status != "ok")
                require(is_valid, "an evaluation is invalid")
                score = -math.inf if score is None else float(score)
                self._evaluations[str(formula), float(C)] = Evaluation(status, score, float(seconds), str(reason))
            if self._format_version != 1:
                self.rows = manifest["rows"]
                require(self.rows is None or (type(self.rows) is int and self.rows > 1), "the sample size is invalid")
                self._probe = None if manifest["probe"] is None else float(manifest["probe"])
                self._split = manifest.get("split")
                self.inherited = tuple(map(parse_kernel, manifest["inherited"]))
                self.states = dict(manifest.get("states", {}))
            return dict(manifest["settings"])

    def match(self, objective: Objective) -> None:
        """Makes sure that the stored evaluations are what this objective would give.

        A scorer of the user's is known only by its answers. Where a file from an earlier release or another processor
        does not hold, its best kernels are inherited and its evaluations are not.
        """
        probe = objective.scoring.probe(objective.validation)
        if probe is not None and self._probe is not None and not _is_same_score(probe, self._probe):
            raise self._refusal(["scores from its scorer"])
        self._probe = probe
        best_first = [key for key, evaluation in self._evaluations.items() if evaluation.status == "ok"]
        best_first.sort(key=lambda key: -self._evaluations[key].score)
        if self._can_replay and self._format_version == 1:
            self._can_replay = all(self._holds(key, objective) for key in best_first[:_CHECKED])
        split = _digest_of_split(objective)
        is_split_alike = self._split in (None, split)
        self._split = split
        if not (self._can_replay and is_split_alike):
            formulas = list(dict.fromkeys(formula for formula, _ in best_first if not formula.startswith(_TWINNED)))
            self._inherit(formulas[:_INHERITED], _ON_OTHER_FOLDS if self._can_replay else _FROM_AN_EARLIER_RELEASE)

    def _holds(self, key: tuple[str, float], objective: Objective) -> bool:
        formula, C = key
        evaluation = objective.evaluator.evaluate(Proposal(parse_kernel(formula), C), Stop())
        if evaluation is None:
            return False
        stored = self._evaluations[key].score
        moves_in_steps = objective.data.n_classes and objective.scoring.name != "neg_log_loss"
        by_a_row = _FLIPPED_ROWS / len(objective.validation) if moves_in_steps else 0.0
        return abs(evaluation.score - stored) <= _SOLVER_SLACK * loss_of(stored) + by_a_row

    def _inherit(self, formulas: list[str], cause: str) -> None:
        copy = f"{os.fspath(self.path)}.version-{self._format_version}"
        with replacing(copy) as stream:
            stream.write(Path(self.path).read_bytes())
        self.inherited = tuple(map(parse_kernel, formulas))
        self._evaluations.clear()
        self.states.clear()
        notify(
            f"The checkpoint {os.fspath(self.path)} {cause}. "
            f"Its best kernels seed a new search, and it is kept as {copy}."
        )

    def recall(self, proposal: Proposal) -> Evaluation | None:
        return self._evaluations.get(_key_of(proposal))

    def note(self, proposal: Proposal, evaluation: Evaluation) -> None:
        without_values = Evaluation(evaluation.status, evaluation.score, evaluation.seconds, evaluation.reason)
        self._evaluations[_key_of(proposal)] = without_values
        self._is_unsaved = True

    def note_state(self, key: str, state: Any) -> None:
        self.states[key] = state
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
            "revision": self._revision,
            "rows": self.rows,
            "probe": self._probe,
            "split": self._split,
            "inherited": [str(kernel) for kernel in self.inherited],
            "states": self.states,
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
    """A kernel with twins saw the labels. It is marked, since it must never come back as a seed without them."""
    if proposal.twins:
        return f"{_TWINNED}{proposal.twins_digest} {proposal.kernel}", proposal.C
    return str(proposal.kernel), proposal.C


def _digest_of_split(objective: Objective) -> str:
    """Of the folds, and of the order of the rows, which their targets show.

    That order comes from a hash of the encoded rows, so the last bit of a column's mean changes it.
    """
    ranks = np.unique(objective.data.y, return_inverse=True)[1].astype("<i8")
    return hashlib.sha256(ranks.tobytes() + objective.folds.validation.tobytes()).hexdigest()


def _is_same_score(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-12)
