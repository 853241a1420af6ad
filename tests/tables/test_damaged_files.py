"""A damaged row gets a clear refusal, or costs no other row."""

import re
import warnings
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernevo import InputError, KernevoWarning
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.columns.new_rows import new_table

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")


#: For each format: what comes before the rows, a row to damage, and the row with the label k.
DAMAGEABLE = {
    "arff": (
        "@attribute a real\n@attribute s string\n@attribute y real\n@data\n",
        "1.5, 'it\\'s, here', 7 % a remark",
        "{0}.5,'w',{0}\n",
    ),
    "libsvm": ("# c\n", "+7 qid:2 1:0.5 3:1e-3 # d", "{0} 1:2 2:4\n"),
    "csv": ("a;b;y\n", '1,5;"x";7', '{0},5;"w";{0}\n'),
}
#: What a refusal of one damaged row may say. Each names the line or the column.
REFUSALS = r"data, line \d+: \w*\W.{12,}|Column '\w+':? .*row \d+|data: it is not text"


@pytest.mark.parametrize("kind", DAMAGEABLE)
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.integers(0, 8), st.text("@{}:,;'\"%?#\\ \t\n\r-.e019\0é٣", max_size=4)),
        max_size=3,
    )
)
def test_damage_gives_rows_or_a_clear_refusal(read, kind, damage):
    """Damage to one row is refused with its line, or else costs no other row."""
    head, row, sound = DAMAGEABLE[kind]
    for start, length, patch in damage:
        start %= len(row) + 1
        row = row[:start] + patch + row[start + length :]
    before = head + "".join(map(sound.format, range(100, 110)))
    after = "".join(map(sound.format, range(110, 120)))
    refusal = None
    with warnings.catch_warnings(action="ignore", category=KernevoWarning):
        try:
            X, y = read(f"{before}{row}\n{after}")
        except InputError as problem:
            refusal = str(problem)
    if refusal is None:
        labels = [str(label).removesuffix(".0") for label in y]
        assert labels[:10] + labels[-10:] == [str(label) for label in range(100, 120)]
        assert X.shape[0] == len(y)
        return
    assert damage
    assert re.search(REFUSALS, refusal)
    if line := re.search(r"line (\d+):", refusal):
        assert 1 <= int(line[1]) - before.count("\n") <= len(f"{row}\n".splitlines())


FORMS = [("{:,.2f}", ",."), ("{:,.2f} €", ".,"), ("${:,.2f}", ",."), ("{:,.2f} m2", "\u202f,"), ("CHF {:+,.2f}", "'.")]
FRAGMENTS = [
    *"0159.,-+eE%$€() '\"/:KMTz<=*\n\0²٣",
    "12",
    "2024",
    "kg",
    "inf",
    "true",
    "nan",
    "März",
    "days",
    "to",
    "q1",
]


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=7).map("".join), min_size=1, max_size=6))
def test_any_cells_give_values_or_a_clear_refusal(cells):
    for kind in (None, "number", "date"):
        with warnings.catch_warnings(action="ignore", category=KernevoWarning), suppress(InputError):
            table = infer_table({"a": cells, "b": range(len(cells))}, Hints({"a": kind} if kind else {}))
            assert len(new_table({"a": cells[::-1], "b": range(len(cells))}, table.schema)) == len(table) == len(cells)


@given(st.lists(st.floats(-1e12, 1e12).map(lambda value: round(value, 2)), min_size=1), st.sampled_from(FORMS))
def test_a_formatted_number_is_the_number(numbers, form):
    """The last cell shows the decimal mark."""
    pattern, marks = form
    cells = [pattern.format(number).translate(str.maketrans(",.", marks)) for number in [*numbers, 0.25]]
    assert infer_table({"a": [*cells, None]}).column("a")[:-2].tolist() == numbers
