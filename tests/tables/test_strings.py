"""Recognising and reading columns of text, molecules and sequences."""

import sys

import numpy as np
import polars as pl
import pytest

from examples import molecules, reviews, sequences
from kernevo import InputError, KernevoWarning, limits
from kernevo.errors import recorded_warnings
from kernevo.strings.encoder_files import files_from
from kernevo.tables.columns.column import Hints
from kernevo.tables.columns.inference import infer_table
from kernevo.tables.columns.new_rows import new_table
from kernevo.tables.files.source import FileLayout
from kernevo.tables.new_files import new_tables

rng = np.random.default_rng(0)
KINDS = {"text": reviews(60)[0], "smiles": molecules(60)[0], "sequence": sequences(60)[0]}


def drawn(letters, length):
    return ["".join(rng.choice(list(letters), length)) for _ in range(60)]


def read(table, **types):
    with recorded_warnings() as warnings:
        table = infer_table(table, Hints(types))
    return table, list(warnings)


@pytest.mark.parametrize(
    ("cells", "kind", "alphabet"),
    [
        (KINDS["text"], "text", ""),
        (drawn("猫犬が好きです本日", 12), "text", ""),
        (KINDS["smiles"], "smiles", "without salts and solvents"),
        ([f"{cell} |$R1$|" for cell in KINDS["smiles"]], "smiles", "without salts and solvents"),
        ([f"{cell.replace('Cl', 'O')}->[Fe+2]" for cell in KINDS["smiles"]], "smiles", "without salts and solvents"),
        ([f"{cell}.CCO" for cell in KINDS["smiles"]], "smiles", ""),
        (KINDS["sequence"], "sequence", "DNA"),
        (drawn("acgu", 20), "sequence", "RNA"),
        (drawn("ARNDCQEGHILKMFPSTWYV", 9), "sequence", "protein"),
    ],
)
def test_alone_it_is_used_unasked(cells, kind, alphabet):
    table, warnings = read({"cells": cells})
    (column,) = table.schema.used
    assert (column.type, column.spelling, warnings) == (kind, alphabet, [])


@pytest.mark.parametrize(
    "cells",
    [
        drawn("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 10),
        drawn("0123456789abcdef", 32),
        [f"C{number}" for number in range(1000, 1060)],
        [f"{name}.{name}@example.org" for name in drawn("abcdefghou", 6)],
        [name.title() for name in drawn("arndceghilkmpstv", 6)],
        ["I do not agree", "I agree a little", "I agree very much"] * 20,
    ],
)
def test_codes_and_levels_are_no_strings(cells):
    (column,) = read({"cells": cells})[0].schema.columns
    assert not column.holds_strings


@pytest.mark.parametrize("kind", KINDS)
def test_beside_another_column_it_is_what_it_is(kind):
    table, warnings = read({"cells": KINDS[kind], "size": rng.normal(size=60)})
    assert (table.schema.column("cells").type, warnings) == (kind, [])


@pytest.mark.parametrize(
    ("kind", "bad"), [("smiles", "C1CC"), ("smiles", "N A"), ("sequence", "ACGTZ"), ("sequence", "NA")]
)
def test_an_invalid_cell_is_missing_with_one_warning(kind, bad, capfd):
    cells = list(KINDS[kind])
    cells[2] = None
    cells[4] = cells[9] = bad
    table, (warning,) = read({"cells": cells})
    assert f"row 5 has '{bad}'. 2 such cells taken as missing" in warning
    assert np.flatnonzero(table.text("cells").codes == 0).tolist() == [2, 4, 9]
    with pytest.warns(KernevoWarning, match=r"row 1 has .*1 such cell"):
        assert new_table({"cells": [bad]}, table.schema).column("cells").tolist() == [None]
    assert capfd.readouterr().err == ""


def test_a_column_with_no_valid_cell_is_refused():
    with pytest.raises(InputError, match=r"should hold valid SMILES, .*no cell is valid"):
        read({"cells": KINDS["text"]}, cells="smiles")


@pytest.mark.parametrize(
    ("kind", "limit"),
    [("text", limits.TEXT_LENGTH), ("smiles", limits.SMILES_LENGTH), ("sequence", limits.SEQUENCE_LENGTH)],
)
def test_a_long_cell_is_refused(kind, limit):
    with pytest.raises(InputError, match=f"in row 61 has {limit + 1:,} characters; the limit"):
        read({"cells": [*KINDS[kind], "C" * (limit + 1)]})


def test_without_rdkit_molecules_get_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    with pytest.raises(InputError, match=r"'cells' holds molecules.*pip install '.\[chem\]'"):
        read({"cells": KINDS["smiles"]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('cells\nACGT\n\nacgu\n""\n', ["ACGT", None, "ACGT", None]),
        ("cells\nACGT\nTT\n\n\n", ["ACGT", "TT"]),
        ("cells\n\nACGT\n\nTT\n\n", ["ACGT", "TT"]),
    ],
)
def test_an_empty_cell_keeps_its_row_in_a_file_of_one_column(text, expected, tmp_path):
    schema = read({"cells": KINDS["sequence"]})[0].schema
    (tmp_path / "new.csv").write_text(text)
    with recorded_warnings() as warnings:
        ((_, table),) = new_tables(tmp_path / "new.csv", schema, FileLayout(), Hints())
    assert table.column("cells").tolist() == expected
    assert ["line 3: empty" in warning for warning in warnings] == ([True] if None in expected else [])


def test_a_stray_quote_swallows_no_rows(tmp_path):
    schema = read({"cells": KINDS["text"]})[0].schema
    (tmp_path / "new.csv").write_text('cells\n"Who is he\nWhere is it?\nWhat is a 5" nail?\nHow many?\n')
    with pytest.raises(InputError, match="line 2: a quote"):
        list(new_tables(tmp_path / "new.csv", schema, FileLayout(), Hints()))


def test_text_that_recurs_is_a_category():
    assert read({"cells": KINDS["text"] * 10})[0].schema.categories == ["cells"]
    assert read({"cells": KINDS["text"] * 6})[0].schema.strings == ["cells"]
    titles = [" ".join(cell.split()[:4]) for cell in KINDS["text"]]
    assert read({"cells": titles * 6})[0].schema.categories == ["cells"]


def test_a_series_keeps_its_name_and_may_be_all_gaps():
    schema = read(pl.Series("structure", KINDS["smiles"]))[0].schema
    assert schema.strings == ["structure"]
    assert new_table([None], schema).column("structure").tolist() == [None]


def test_a_lone_string_is_refused_with_what_to_pass():
    table, _ = read({"review": KINDS["text"]})
    with pytest.raises(InputError, match=r"single string 'lovely'\. Pass a list"):
        new_table("lovely", table.schema)


def test_text_that_the_formula_does_not_read_is_not_announced(cli):
    cells, y = reviews(120)
    frame = pl.DataFrame({"review": cells, "size": np.random.default_rng(0).normal(size=120), "liked": y})
    frame[:80].write_csv("train.csv")
    frame[80:].write_csv("test.csv")
    result = cli("fit", "train.csv", "--test", "test.csv", "--kernel", "rbf(size)", "-C", 1, "--json")
    (notice,) = [notice for notice in result.json["notices"] if "'review'" in notice]
    assert notice.startswith("Left out")


def test_a_download_that_breaks_off_is_not_taken_for_a_missing_file(monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def break_off(*_, **__):
        raise hub.errors.LocalEntryNotFoundError("The connection was lost.")

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(hub, "model_info", lambda *_, **__: None)
    monkeypatch.setattr(hub, "hf_hub_download", break_off)
    with pytest.raises(InputError, match="could not be downloaded"):
        files_from("someone/encoder")
