"""The levels that a compressed model does not name: rare ones, and those that none of its kernels tells apart.

To that model they are levels that training never saw.
"""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.analysis.columns import SeenColumns
from kernevo.data.features import Features
from kernevo.model.conformal import Intervals
from kernevo.model.difficulty import Effect, LevelSteps
from kernevo.model.fitted import Model
from kernevo.tables.encoding.distributions import Distribution
from kernevo.tables.encoding.levels import FEWEST_ROWS_TO_SHOW, Levels

#: The code of a centre that has no level. No row has it, not even one with an unseen level.
NO_LEVEL = -2


@dataclass(frozen=True, eq=False)
class HiddenLevels:
    """For each category and each of its levels: `flags` says whether it is hidden, and `counts` its training rows."""

    flags: list[np.ndarray]
    counts: list[np.ndarray]

    @classmethod
    def of(cls, model: Model, counts: list[np.ndarray]) -> "HiddenLevels":
        is_seen = SeenColumns.of(model).of_codes >= 0
        coded = model.expansion.coded_places()
        flags = []
        for place, levels in enumerate(model.encoder.levels):
            is_needed = (np.arange(len(levels.codes)) < len(levels.kept)) | (place in coded)
            is_shown = is_seen[place] & is_needed & (counts[place] >= FEWEST_ROWS_TO_SHOW)
            flags.append(~is_shown & np.array([level != "" for level in levels.codes]))
        return cls(flags, counts)

    def as_unseen(self, rows: Features, model: Model, code: int = -1) -> Features:
        """The encoded rows, as they are once the levels are hidden. Their cells of such levels get this `code`."""
        if not any(flags.any() for flags in self.flags):
            return rows
        matrix = rows.matrix.copy()
        codes = None if rows.codes is None else rows.codes.copy()
        for place, (levels, flags) in enumerate(zip(model.encoder.levels, self.flags, strict=True)):
            columns = _columns_of(model, place)
            hidden = columns[np.flatnonzero(flags[: len(levels.kept)])]
            if levels.pooled:
                matrix[:, columns[-1]] += matrix[:, hidden].sum(axis=1)
            matrix[:, hidden] = 0
            if codes is not None:
                codes[np.isin(codes[:, place], np.flatnonzero(flags)), place] = code
        return replace(rows, matrix=matrix, codes=codes)

    def removed_from(self, model: Model) -> Model:
        """The model with no name of a hidden level. Its centres must have been made `as_unseen`."""
        parts = zip(model.encoder.levels, self.flags, self.counts, strict=True)
        levels = tuple(_renamed(*each) for each in parts)
        by_name = {each.column: each for each in levels}
        columns = []
        for column in model.schema.columns:
            if column.name in by_name:
                is_shown = by_name[column.name].codes_of(column.variants) >= 0
                column = replace(column, variants=tuple(np.array(column.variants, object)[is_shown]))
            columns.append(column)
        model = replace(model, schema=replace(model.schema, columns=tuple(columns)))
        model = replace(model, encoder=replace(model.encoder, levels=levels))
        support = replace(model.expansion.support, blocks=model.encoder.blocks(model.schema))
        model = replace(model, expansion=replace(model.expansion, support=support))
        if model.distributions is not None and levels:
            own = zip(model.distributions[-len(levels) :], levels, self.flags, strict=True)
            distributions = (*model.distributions[: -len(levels)], *(_with_hidden_as_unseen(*each) for each in own))
            model = replace(model, distributions=distributions)
        if isinstance(model.conformal, Intervals):
            difficulty = model.conformal.difficulty
            effects = tuple(_without_hidden(effect, by_name) for effect in difficulty.effects)
            model = replace(model, conformal=replace(model.conformal, difficulty=replace(difficulty, effects=effects)))
        return model


def _columns_of(model: Model, place: int) -> np.ndarray:
    """A category's places in the matrix."""
    levels = model.encoder.levels
    start = model.encoder.width - sum(each.width for each in levels[place:])
    return start + np.arange(levels[place].width)


def training_counts(model: Model) -> list[np.ndarray]:
    return [_counts(model, place) for place in range(len(model.encoder.levels))]


def _counts(model: Model, place: int) -> np.ndarray:
    """The training rows of each level. A file before version 3 has no counts, so it gets a lower bound on them."""
    levels = model.encoder.levels[place]
    if levels.counts:
        return np.array(levels.counts)
    support = model.expansion.support
    counts = np.zeros(len(levels.codes), int)
    if support.codes is not None:
        counts += np.bincount(support.codes[:, place], minlength=len(counts))
    counts[: len(levels.kept)] = support.matrix[:, _columns_of(model, place)[: len(levels.kept)]].sum(axis=0)
    if model.distributions is not None and not levels.pooled:
        counts = np.maximum(counts, model.distributions[place - len(model.encoder.levels)].counts[:-1]).astype(int)
    return counts


def _renamed(levels: Levels, flags: np.ndarray, counts: np.ndarray) -> Levels:
    """Gives each hidden level an anonymous name. It keeps its code and its column."""
    names = [f"(hidden {code})" if flags[code] else level for level, code in levels.codes.items()]
    n_kept = len(levels.kept)
    n_named = max(n_kept, np.flatnonzero(~flags).max(initial=0)) + 1  # one pooled level keeps their shared column
    return Levels(levels.column, tuple(names[:n_kept]), tuple(names[n_kept:n_named]), (), int(counts[flags].sum()))


def _with_hidden_as_unseen(distribution: Distribution, levels: Levels, flags: np.ndarray) -> Distribution:
    """Counts the hidden levels' rows as unseen. Pooled levels stay in their bins, which their text decides."""
    counts = np.array(distribution.counts, float)
    if levels.pooled:
        counts[-1] = max(counts[-1], min(levels.hidden_rows, counts[:-1].sum()))
    else:
        counts[-1] = max(counts[-1], counts[:-1][flags].sum())
        counts[:-1][flags] = 0
    return Distribution(counts.tolist())


def _without_hidden(effect: Effect, by_name: dict[str, Levels]) -> Effect:
    if not isinstance(effect, LevelSteps):
        return effect
    shown = [place for place, level in enumerate(effect.levels) if level in by_name[effect.column].codes]
    return LevelSteps(
        effect.column, [effect.levels[place] for place in shown], [effect.heights[place] for place in shown]
    )
