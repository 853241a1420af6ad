"""A type of column is one class, which reads training rows, new rows and dicts."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from kernevo import EvolvedSVR, load
from kernevo.tables.columns.column import TYPES, Column, Parsed


@pytest.fixture
def hexadecimal():
    @dataclass(frozen=True)
    class Hexadecimal(Column):
        type: str = "hexadecimal"
        is_numeric = True

        @classmethod
        def infer(cls, cells, is_given):
            if is_given or all(re.fullmatch("0x[0-9a-f]+", text or "") for text in cells.sample.texts):
                return cls(cells.name), cls(cells.name).parse(cells)

        def parse(self, cells, spelling=""):
            return Parsed(np.array([int(text, 16) if text else np.nan for text in cells.texts], float))

    yield
    del TYPES["hexadecimal"]


@pytest.mark.usefixtures("hexadecimal")
def test_a_new_type_needs_no_other_code(tmp_path):
    numbers = np.random.default_rng(0).integers(0, 500, 60).tolist()
    y = np.sqrt(numbers)
    settings = {"kernel": "rbf()", "C": 10, "random_state": 0, "n_jobs": 1}
    expected = EvolvedSVR(**settings).fit({"a": numbers}, y).predict({"a": numbers})
    EvolvedSVR(**settings).fit({"a": list(map(hex, numbers))}, y).save(tmp_path / "m.kev")
    model = load(tmp_path / "m.kev")
    np.testing.assert_array_equal(model.predict({"a": list(map(hex, numbers))}), expected)
    assert model.predict({"a": hex(numbers[0])}) == pytest.approx(expected[0])
