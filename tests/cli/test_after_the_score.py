from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from examples import customers, given
from kernevo import load


@pytest.fixture
def new(cli):
    """The rows of new.csv, beside a model of each task."""
    for task in ("binary", "multiclass", "regression"):
        given(task).save(f"{task}.kev")
    X = customers(30, seed=1)[0].assign(note=["=1+1", "{=A1}", "007"] * 10)
    X.to_csv("new.csv", index=False)
    return X


def test_intervals_reasons_and_neighbours_of_the_best_rows(cli, new):
    flags = ["--interval", 0.8, "--explain", 2, "--neighbours", 1, "--top", 5]
    cli("predict", "regression.kev", "new.csv", *flags, "--out", "out.parquet")
    written = pd.read_parquet("out.parquet")
    model = given("regression")
    best = new.iloc[np.argsort(-model.predict(new))[:5]]
    assert written.row.tolist() == (best.index + 1).tolist()
    np.testing.assert_allclose(written[["lower", "upper"]], model.predict_interval(best, 0.8))
    assert written.neighbour_1.tolist() == (model.neighbours(best, 1).rows[:, 0] + 1).tolist()
    age, _, plan, *_ = model.explain(best).values[0]
    assert {written.reason_1[0], written.reason_2[0]} == {
        f"age is {best.age.iloc[0]:g}: raises the prediction by {age:.3g}",
        f"plan is plus: raises the prediction by {plan:.3g}",
    }


def test_a_cut_off_sets_and_reasons_in_a_workbook(cli, new):
    flags = ["--threshold", 0.1, "--interval", 0.99, "--explain", 1, "--keep", "note"]
    cli("predict", "binary.kev", "new.csv", *flags, "--out", "out.XLSX")
    written = pd.read_excel("out.XLSX", dtype={"note": str})
    model = given("binary")
    assert written.note.tolist() == new.note.tolist()
    assert {cell.data_type for cell in openpyxl.load_workbook("out.XLSX").active["A"]} == {"s"}
    assert (written.prediction == "yes").tolist() == (written.probability_yes > 0.1).tolist()
    assert written.classes.tolist() == ["|".join(model.classes_[flags]) for flags in model.predict_set(new, 0.99)]
    largest = [max(reasons, key=abs) for reasons in model.explain(new).values]
    assert written.reason_1.str.contains("makes yes more likely").tolist() == [reason > 0 for reason in largest]


def test_labels_keep_their_type_and_reasons_speak_of_the_predicted_class(cli, new):
    cli("predict", "multiclass.kev", "new.csv", "--explain", 9, "--out", "out.parquet")
    written = pd.read_parquet("out.parquet")
    assert written.prediction.tolist() == given("multiclass").predict(new).tolist()
    assert written.columns[-1] == "reason_5"
    assert all(f"makes {row.prediction} " in row.reason_1 for row in written.itertuples())


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("regression", ["--threshold", 0.3], "needs two classes"),
        ("binary", ["--threshold", 0.3, "--positive", "no"], "Leave one out"),
        ("binary", ["--interval", 90], "between 0 and 1"),
        ("binary", ["--explain", 0], "at least 1"),
        ("binary", ["--neighbours", -1], "from 1 to"),
    ],
)
def test_a_bad_flag_is_refused_before_any_row(cli, new, model, flags, message):
    result = cli("predict", f"{model}.kev", "new.csv", *flags, status=2)
    assert message in result.err
    assert not result.out


def test_drift_and_compress(cli, new):
    shifted = customers(400, seed=2)[0].assign(plan="plus")
    shifted.to_csv("shifted.csv", index=False)
    assert "none of the model's 5 columns drifted" in cli("drift", "binary.kev", "new.csv").out
    made = cli("compress", "binary.kev", "--centres", 20, "--out", "small.kev", "--json").json
    assert (made["centres"], made["moved"]) == (20, vars(load("small.kev").compression.movement))
    assert "20 synthetic centres" in cli("inspect", "small.kev").out
    assert cli("drift", "small.kev", "shifted.csv", "--json").json == given("binary").drift(shifted)
    assert "already uses that file" in cli("compress", "binary.kev", "--out", "binary.kev", status=2).err


def test_enough_held_out_rows_calibrate_the_refitted_model(cli):
    X, y = customers(1000, "regression")
    X.assign(y=y).to_csv("train.csv", index=False)
    cli("fit", "train.csv", "--kernel", "rbf(age, plan)", "--C", 1, "--holdout", 0.6, "--out", "model.kev")
    model = load("model.kev")
    assert (model.model_.origin.rows, model.model_.conformal.scores.n_rows) == (1000, 600)


def test_a_workbook_changes_no_kept_cell(cli, new):
    kept = {"big": Decimal("12345678901234567890.12"), "born": date(1850, 1, 2), "wait": timedelta(days=3)}
    new[:1].assign(**kept, prediction="a", input_prediction="b").to_parquet("typed.parquet")
    cli(
        "predict",
        "binary.kev",
        "typed.parquet",
        "--keep",
        "big,born,wait,prediction,input_prediction",
        "--out",
        "out.xlsx",
    )
    cells = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]]
    assert cells[:5] == ["12345678901234567890.12", "1850-01-02", 259_200, "a", "b"]
