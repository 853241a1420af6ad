"""The last step of a fit: its results are put together as a `Model`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kernevo.fitting.pipeline import Run
from kernevo.fitting.series import Scaled
from kernevo.fitting.series_record import series_of
from kernevo.kernels.string_inputs import embedded_columns
from kernevo.model.conformal import ClassSets, Intervals
from kernevo.model.fitted import Model
from kernevo.model.summaries import Origin
from kernevo.search.candidates import finite_or_none
from kernevo.strings.rdkit_check import probe_sums, rdkit_version
from kernevo.tables.encoding.encoder import Encoder
from kernevo.tables.labelled import Dataset
from kernevo.version import __version__


def assemble(
    run: Run,
    scaled: Scaled,
    given: Dataset,
    encoder: Encoder,
    settings: Mapping[str, Any],
    conformal: ClassSets | Intervals | None,
) -> Model:
    """The model, before `summarise` adds to it. It learned from the `scaled` rows; the `given` ones keep outliers."""
    dataset = scaled.rows
    origin = _origin(run, dataset, settings)
    if not embedded_columns(run.expansion.spaces_beside(origin.kernel)):
        encoder = replace(encoder, text_encoder=None)
    return Model(
        schema=dataset.table.schema,
        encoder=encoder,
        expansion=run.expansion,
        head=run.head,
        origin=origin,
        conformal=conformal,
        access=dataset.table.access,
        formula_head=run.formula_head,
        series=series_of(scaled, given, encoder, run.scales),
    )


def _origin(run: Run, dataset: Dataset, settings: Mapping[str, Any]) -> Origin:
    origin = Origin(
        kernel=run.winners.best.kernel,
        C=run.expansion.members[0].C,
        method=settings["method"],
        scoring=run.configuration.scoring.name,
        search_score=finite_or_none(run.winners.score),
        rows=len(dataset),
        evaluations=len(run.history),
        seed=run.seed,
        version=__version__,
        target=dataset.target,
        settings=settings,
        time_column=run.configuration.time_column,
        blend_score=run.winners.blend_score,
        has_signal=run.winners.has_signal,
        trust=run.winners.trust,
        naming=run.winners.naming,
        law=run.winners.law.as_equation() if run.winners.law else None,
    )
    if maps := run.expansion.molecule_maps:
        origin = replace(origin, rdkit=rdkit_version(), rdkit_probes=probe_sums(maps))
    return origin
