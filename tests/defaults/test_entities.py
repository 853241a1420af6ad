"""An entity, or a copy, stays on one side of every split. An ordinary category is learned from."""

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVC, InputError, KernevoNotice, compare


def patients(name="patient_id", as_text=True, spread=0.1):
    """Five rows each. The label is a coin that was tossed once for each patient."""
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(100), 5))
    vitals = pd.DataFrame(rng.normal(size=(100, 4))[who] + rng.normal(0, spread, (500, 4))).add_prefix("v")
    return vitals.assign(**{name: [f"P{k}" for k in who] if as_text else 7000 + who}, y=rng.random(100)[who] < 0.5)


def copies(**marks):
    rng = np.random.default_rng(0)
    once = pd.DataFrame(rng.normal(size=(250, 6)).round(3)).add_prefix("v")
    table = pd.concat([once.assign(y=rng.random(250) < 0.5)] * 2, ignore_index=True)
    return table.assign(**marks)


SOURCES = np.repeat(["crm", "export"], 250)
STAMPS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(1).permutation(500), unit="h")
FLATTERING = {
    "an id": patients(),
    "a number": patients("subject", as_text=False),
    "a name that says nothing": patients("batch"),
    "a number with such a name": patients("cow", as_text=False).sort_values("cow"),
    "rows that differ": patients("CustomerID", spread=10),
    "copies from two sources": copies(source=SOURCES),
    "copies with a source and a time": copies(source=SOURCES, exported=STAMPS),
}


def fitted(cli, table, *flags):
    table.to_csv("rows.csv", index=False)
    return cli("fit", "rows.csv", "--target", "y", "--evaluations", 24, "--json", *flags).json


@pytest.mark.parametrize("case", FLATTERING)
def test_noise_scores_as_noise(case, cli):
    result = fitted(cli, FLATTERING[case])
    assert result["test"]["accuracy"] < 0.7
    assert "side of every split" in result["notices"][0]
    assert result["warnings"] == result["notices"]


def test_a_given_type_undoes_it(cli):
    assert fitted(cli, patients(), "--category", "patient_id")["test"]["accuracy"] > 0.9


def test_the_folds_keep_an_entity_together_in_python():
    table = patients()
    with pytest.warns(KernevoNotice, match="'patient_id'.*column_types"):
        model = EvolvedSVC(max_evaluations=24, random_state=0).fit(table.drop(columns="y"), table.y)
    assert model.best_score_ < -0.6
    assert model.predict(table.drop(columns="patient_id")).shape == (500,)


def test_engines_that_run_until_they_fail_are_entities(cli):
    rng = np.random.default_rng(0)
    lives = rng.integers(30, 70, 20)
    table = pd.DataFrame(
        {"engine": np.repeat(np.arange(20), lives), "cycle": np.concatenate(list(map(np.arange, lives)))}
    )
    left = lives[table.engine] - table.cycle
    result = fitted(cli, table.assign(heat=rng.normal(left, 20), y=left))
    assert "same 'engine'" in result["notices"][-1]
    assert result["test"]["rmse"] > 3


def test_a_comparison_counts_entities_and_not_their_rows():
    table = patients()

    def width(rows, **settings):
        result = compare(rows.drop(columns="y"), rows.y, ["majority"], **settings)
        return np.ptp(result.methods["majority"]["interval"])

    with pytest.warns(KernevoNotice):
        assert width(table) > 1.7 * width(table, column_types={"patient_id": "category"})


def test_a_table_with_nothing_to_compare_is_refused_in_words():
    with pytest.warns(KernevoNotice), pytest.raises(InputError, match="No column is left"):
        EvolvedSVC().fit({"same": np.ones(30)}, np.arange(30) % 2)


def with_effects(**n_levels):
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(count, size=2000) for name, count in n_levels.items()}
    effects = sum(rng.normal(size=n_levels[name])[own] for name, own in codes.items())
    table = pd.DataFrame({name: [f"c{code}" for code in own] for name, own in codes.items()})
    return table.assign(x=rng.normal(size=2000), y=effects + rng.normal(0, 0.5, 2000))


ORDINARY = {
    "towns": with_effects(town=300),
    "a few machines": with_effects(machine_id=30),
    "many products": with_effects(product_id=300),
    "a few customers": with_effects(customer=12),
    "places": with_effects(place=30)
    .assign(lat=lambda table: table.place.str[1:].astype(int) / 7)[["place", "lat", "y"]]
    .assign(lon=lambda table: np.sin(40 * table.lat))[["place", "lat", "lon", "y"]],
    "an exact curve in whole numbers": pd.DataFrame({"age": np.arange(400) * 7 % 60, "x": np.sin(np.arange(400))})
    .assign(y=lambda table: np.cos(table.age / 4))
    .sample(frac=1, random_state=0),
    "many codes": with_effects(user_id=300, resource_id=200, role_id=100),
    "a designed experiment": pd.DataFrame(np.indices((25, 4, 4)).reshape(3, -1).T, columns=["a", "b", "c"])
    .sample(frac=1, random_state=0)
    .assign(y=lambda table: table.a + table.b > 14),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_table_is_left_alone(case, cli):
    ORDINARY[case].to_csv("rows.csv", index=False)
    assert cli("inspect", "rows.csv", "--json").json["warnings"] == []


@pytest.mark.parametrize("folder", ["classification", "regression", "medium", "wide"])
def test_the_public_tables_get_no_time_entity_or_leak(folder, shared, cli):
    for path in sorted((shared / folder).iterdir()):
        notices = cli("inspect", path, "--json").json["notices"]
        assert [text for text in notices if "constant" not in text and "whole numbers" not in text] == [], path.name
