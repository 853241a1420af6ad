"""A damaged row gets a clear refusal, or costs no other row."""

import re
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernevo import InputError, KernevoWarning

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
REFUSALS = r"data, line \d+: \w*\W.{12,}|Column '\w+' .*row \d+|data: it is not text"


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
