"""A search's verdicts on disk.

Strategies are deterministic, so a search resumes by running again from its seed and looking its verdicts up.
"""

import json
import os
import time
from collections.abc import Mapping
from typing import Any, get_args

from kernevo.errors import InputError, warn
from kernevo.files import PathLike, check_writable
from kernevo.model.archive import reading_archive, require, write_archive
from kernevo.search.candidates import Proposal, Status, Verdict, finite_or_none

_SECONDS_BETWEEN_SAVES = 2.0


class Checkpoint:
    def __init__(self, path: PathLike, settings: Mapping[str, Any], seed: int, is_seed_given: bool) -> None:
        """`settings` is all that the verdicts depend on. A file made with others is refused."""
        self.path, self.settings, self.seed = path, json.loads(json.dumps(settings)), seed
        self._verdicts: dict[tuple[str, float], Verdict] = {}
        self._saved_at, self._unsaved = -float("inf"), False
        check_writable(path)
        if os.path.exists(path) and os.path.getsize(path):
            stored = self._read()
            changed = [name for name, value in stored.items() if self.settings.get(name) != value]
            changed += ["seed"] * (is_seed_given and self.seed != seed)
            if changed:
                raise InputError(
                    f"The checkpoint {os.fspath(path)} belongs to a search with different {' and '.join(changed)}. "
                    "Restore those to resume it, or give another path."
                )

    def _read(self) -> dict[str, Any]:
        with reading_archive(self.path, "checkpoint") as archive:
            self.seed = archive.manifest["seed"]
            require(type(self.seed) is int and self.seed >= 0, "the seed is invalid")
            for formula, C, status, score, seconds, reason in archive.manifest["verdicts"]:
                require(status in get_args(Status) and (score is not None or status != "ok"), "a verdict is invalid")
                score = -float("inf") if score is None else float(score)
                self._verdicts[str(formula), float(C)] = Verdict(status, score, float(seconds), str(reason))
            return dict(archive.manifest["settings"])

    def recall(self, proposal: Proposal) -> Verdict | None:
        return self._verdicts.get((str(proposal.kernel), proposal.C))

    def note(self, proposal: Proposal, verdict: Verdict) -> None:
        self._verdicts[str(proposal.kernel), proposal.C] = Verdict(
            verdict.status, verdict.score, verdict.seconds, verdict.reason
        )
        self._unsaved = True

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if not self._unsaved:
            return
        rows = [[*key, v.status, finite_or_none(v.score), v.seconds, v.reason] for key, v in self._verdicts.items()]
        try:
            write_archive(self.path, "checkpoint", {"seed": self.seed, "settings": self.settings, "verdicts": rows}, {})
            self._unsaved = False
        except (OSError, InputError) as problem:  # a full disk must not cost the search itself
            warn(f"The checkpoint could not be saved: {problem}")
        self._saved_at = time.monotonic()
