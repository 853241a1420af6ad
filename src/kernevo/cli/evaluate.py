"""kernevo evaluate: a saved model's scores on a data file."""

from argparse import Namespace

from kernevo.cli.files import hints_of, layout_of
from kernevo.cli.output import score_table, show, show_json
from kernevo.model import read_model
from kernevo.report.scores import Outcome
from kernevo.tables.new_files import read_scored
from kernevo.tables.roles import Roles


def run(options: Namespace) -> None:
    model = read_model(options.model, options.text_encoder)
    target = options.target or model.origin.target
    roles = Roles(target, model.task, weight=options.weight)
    layout = layout_of(options)
    data = read_scored(options.data, model.schema, roles, layout, hints_of(options), bool(options.weight), model.unread)
    scores = Outcome.of(model, data.table, data.y, data.weight, options.jobs, data.row_numbers).scores
    if options.json:
        show_json(scores | options.said)
    else:
        show(score_table(f"On {scores['rows']:,} rows", {"kernevo": scores}))
