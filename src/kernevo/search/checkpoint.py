"""A search's verdicts on disk.

Strategies are deterministic, so a search resumes by running again from its seed and looking its verdicts up.
"""

import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from kernevo.errors import InputError, warn
from kernevo.files import PathLike, check_writable, replacing
from kernevo.kernels import Kernel, parse_kernel
from kernevo.model.archive import reading_archive, require, write_archive
from kernevo.search.candidates import Evaluation, Proposal, Status, finite_or_none
from kernevo.search.evaluator import Trial
from kernevo.svm.stopping import Stop

_SECONDS_BETWEEN_SAVES = 2.0
_REJUDGED = 3
_INHERITED = 6
#: The settings that change when a table is read differently. A target that is read anew may change the default metric.
_FROM_THE_TABLE = {"data", "positive class", "class weights", "metric"}


class Checkpoint:
    """`seed` and `rows`, the size of the search's sample, are those of the file. `inherited` seed the search."""

    def __init__(self, path: PathLike, settings: Mapping[str, Any], seed: int, is_seed_given: bool) -> None:
        """`settings` is all that the verdicts depend on. A file made with others is refused."""
        self.path = path
        self.settings = json.loads(json.dumps(settings))
        self.seed = seed
        self.rows: int | None = None
        self.inherited: tuple[Kernel, ...] = ()
        self.is_resumed = os.path.exists(path) and os.path.getsize(path) > 0
        self._verdicts: dict[tuple[str, float], Evaluation] = {}
        self._probe: float | None = None
        self._is_version_1 = False
        self._is_table_changed = False
        self._saved_at = -math.inf
        self._unsaved = False
        check_writable(path)
        if not self.is_resumed:
            return
        changed = [name for name, value in self._read().items() if self.settings.get(name) != value]
        if self._is_version_1 and "data" in changed:
            self._is_table_changed = True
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
        with reading_archive(self.path, "checkpoint") as archive:
            manifest = archive.manifest
            self._is_version_1 = manifest["format_version"] == 1
            self.seed = manifest["seed"]
            require(type(self.seed) is int and self.seed >= 0, "the seed is invalid")
            for formula, C, status, score, seconds, reason in manifest["verdicts"]:
                require(status in get_args(Status) and (score is not None or status != "ok"), "a verdict is invalid")
                score = -math.inf if score is None else float(score)
                self._verdicts[str(formula), float(C)] = Evaluation(status, score, float(seconds), str(reason))
            if not self._is_version_1:
                self.rows = manifest["rows"]
                require(self.rows is None or (type(self.rows) is int and self.rows > 1), "the sample size is invalid")
                self._probe = None if manifest["probe"] is None else float(manifest["probe"])
                self.inherited = tuple(map(parse_kernel, manifest["inherited"]))
            return dict(manifest["settings"])

    def match(self, trial: Trial) -> None:
        """Makes sure that the stored verdicts are what this trial would give.

        A scorer of the user's is known only by its answers. Version 1 is from before the repairs of tables, so where
        one of those applies, its best kernels are inherited and its verdicts are not.
        """
        probe = trial.scoring.probe(trial.held)
        if probe is not None and self._probe is not None and not _is_same_score(probe, self._probe):
            raise self._refusal(["scores from its scorer"])
        self._probe = probe
        if not self._is_version_1:
            return
        usable = [key for key, verdict in self._verdicts.items() if verdict.status == "ok"]
        usable.sort(key=lambda key: -self._verdicts[key].score)
        if self._is_table_changed or not all(self._holds(key, trial) for key in usable[:_REJUDGED]):
            self._inherit(list(dict.fromkeys(formula for formula, _ in usable))[:_INHERITED])

    def _holds(self, key: tuple[str, float], trial: Trial) -> bool:
        formula, C = key
        verdict = trial.evaluator.judge(Proposal(parse_kernel(formula), C), Stop())
        return verdict is not None and _is_same_score(verdict.score, self._verdicts[key].score)

    def _inherit(self, formulas: list[str]) -> None:
        copy = f"{os.fspath(self.path)}.version-1"
        with replacing(copy) as stream:
            stream.write(Path(self.path).read_bytes())
        self.inherited = tuple(map(parse_kernel, formulas))
        self._verdicts.clear()
        warn(
            f"The checkpoint {os.fspath(self.path)} is from an earlier release, and its scores do not hold for these "
            f"rows as they are now read and split. Its best kernels seed a new search, and it is kept as {copy}."
        )

    def recall(self, proposal: Proposal) -> Evaluation | None:
        return self._verdicts.get((str(proposal.kernel), proposal.C))

    def note(self, proposal: Proposal, verdict: Evaluation) -> None:
        self._verdicts[str(proposal.kernel), proposal.C] = Evaluation(
            verdict.status, verdict.score, verdict.seconds, verdict.reason
        )
        self._unsaved = True

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if not self._unsaved:
            return
        manifest = {
            "seed": self.seed,
            "settings": self.settings,
            "rows": self.rows,
            "probe": self._probe,
            "inherited": [str(kernel) for kernel in self.inherited],
            "verdicts": [
                [*key, verdict.status, finite_or_none(verdict.score), verdict.seconds, verdict.reason]
                for key, verdict in self._verdicts.items()
            ],
        }
        try:
            write_archive(self.path, "checkpoint", manifest, {})
            self._unsaved = False
        except (OSError, InputError) as problem:  # a full disk must not cost the search itself
            warn(f"The checkpoint could not be saved: {problem}")
        self._saved_at = time.monotonic()


def _is_same_score(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-12)
