"""kernevo inspect"""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from kernevo.cli.files import cells_and_roles, hints_of
from kernevo.cli.output import show, show_json
from kernevo.errors import counted, quoted
from kernevo.model import Model, load
from kernevo.model.archive import is_archive
from kernevo.model.heads import ClassHead
from kernevo.tables.survey import survey
from kernevo.terminal import aligned, one_line

_MOST_SHOWN = 200


def run(options: Namespace) -> None:
    is_model = is_archive(options.file) or options.file.endswith(".kev")
    facts = (
        _model_facts(load(options.file))
        if is_model
        else survey(*cells_and_roles(options.file, options), hints_of(options))
    )
    if options.json:
        show_json(facts | {"warnings": options.warnings})
    else:
        show(*(_model_text(facts) if is_model else _data_text(facts, options)), _column_table(facts["columns"]))


def _model_facts(model: Model) -> dict[str, Any]:
    facts = {"task": model.task, **vars(model.origin), "kernel": str(model.origin.kernel)}
    facts["ensemble"] = [{"kernel": str(part.kernel), "C": part.C, "weight": part.weight} for part in model.ensemble_]
    if isinstance(head := model.head, ClassHead):
        labels = head.classes.tolist()
        facts |= {
            "classes": labels,
            "positive": labels[head.positive],
            "threshold": head.threshold,
            "offsets": head.offsets.tolist(),
        }
    size = {"support_vectors": model.expansion.support_vectors.shape[0], "width": model.schema.width}
    return facts | size | {"columns": [vars(column) for column in model.schema.columns]}


def _model_text(facts: dict[str, Any]) -> list[str]:
    lines = [
        f"A {facts['task']} model of {quoted(facts['target'] or 'the target')}, from kernevo {facts['version']}.",
        f"Fitted on {counted(facts['rows'], 'row')} and {counted(facts['width'], 'column')} by {facts['method']} "
        f"with seed {facts['seed']}; {counted(facts['support_vectors'], 'support vector')}.",
        f"Best single kernel: {facts['kernel']} with C {facts['C']:g}",
    ]
    if "classes" in facts:
        lines.append(f"Classes: {', '.join(map(str, facts['classes']))}")
        if facts["threshold"] is not None:
            lines.append(
                f"It predicts {quoted(facts['positive'])} above the probability threshold {facts['threshold']:.3g}."
            )
        elif any(facts["offsets"]):
            lines.append(f"Added to the log probabilities to decide: {', '.join(f'{o:.2f}' for o in facts['offsets'])}")
    members = [[f"{part['weight']:.2f}", f"{part['C']:g}", part["kernel"]] for part in facts["ensemble"]]
    return ["\n".join(map(one_line, lines)), aligned([["weight", "C", "kernel"], *members], left=(2,))]


def _data_text(facts: dict[str, Any], options: Namespace) -> list[str]:
    guess = "" if options.target or facts["index_base"] is not None else " (the last column; --target picks another)"
    lines = [f"{counted(facts['rows'], 'row')}, {counted(len(facts['columns']), 'column')} beside the target."]
    lines.append(f"Target {quoted(facts['target'])}{guess}: {facts['task'] or 'not usable'}.")
    if facts["classes"]:
        lines.append(
            "Classes: " + ", ".join(f"{quoted(name)} {rows:,}" for name, rows in list(facts["classes"].items())[:20])
        )
    return ["\n".join(lines)]


def _column_table(columns: Sequence[dict[str, Any]]) -> str | None:
    rows = [[c["name"][:40], c["type"], f"{c['missing']:,}", "yes" if c["used"] else "no", c["note"]] for c in columns]
    more = f"\n... and {len(rows) - _MOST_SHOWN:,} more; --json lists them all." * (len(rows) > _MOST_SHOWN)
    return (
        aligned([["column", "type", "missing", "used", "note"], *rows[:_MOST_SHOWN]], left=(0, 1, 3, 4)) + more
        if rows
        else None
    )
