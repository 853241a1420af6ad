"""kernevo forecast: the next steps of each of a saved model's series."""

from argparse import Namespace

from kernevo.analysis.forecasting import forecast, known_series, optional_columns
from kernevo.cli.files import hints_of, layout_of
from kernevo.cli.output import check_outputs, rows_output, tell_unless_quiet
from kernevo.cli.rows import writer_for
from kernevo.errors import counted
from kernevo.model import read_model
from kernevo.output.file_kinds import PREDICTIONS
from kernevo.output.files import access_to
from kernevo.tables.new_files import read_new


def run(options: Namespace) -> None:
    check_outputs([(options.out, PREDICTIONS)], [options.model, options.future])
    write = writer_for(options.out, "forecast")
    model = read_model(options.model, options.text_encoder)
    known_series(model)  # refuses a model that cannot forecast, before a file is read for it
    future = None
    access = model.access
    if options.future:
        future = read_new(options.future, model.schema, layout_of(options), hints_of(options), optional_columns(model))
        access &= access_to(options.future)
    table = forecast(model, options.horizon, future, options.interval)
    with rows_output(options.out, access) as stream:
        write([table], stream)
    if options.out:
        tell_unless_quiet(options, f"Wrote {counted(table.height, 'row')} to {options.out}.")
