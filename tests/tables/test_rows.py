"""Rows of totals and units are left out with a warning, and rows of data never are."""

import io

import numpy as np
import pandas as pd
import pytest
from polars.testing import assert_frame_equal

from kernevo import KernevoWarning, read_table
from kernevo.tables.files import source

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")

FORMATS = ["csv", "semicolons", "xlsx", "chunks"]
AMOUNTS = ["area", "staff", "sales"]


def shops(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"region": np.sort(rng.choice(["East", "North", "South", "West"], rows))})
    table["kind"] = rng.choice(["mall", "street"], rows)
    table["area"] = rng.uniform(50, 400, rows).round(1)
    table["staff"] = rng.integers(2, 20, rows)
    table["sales"] = (2 * table.area + 30 * table.staff + rng.normal(0, 40, rows)).round(2)
    return table


def summary(table, label, how="sum", digits=2, column="region"):
    row = table[AMOUNTS].agg(how).round(digits).to_frame().T
    return row.assign(**{column: label})


def stacked(*parts):
    columns = max(parts, key=len).columns
    return pd.concat([part.astype(object) for part in parts], ignore_index=True)[columns]


def grouped(table, label, above=False):
    parts = []
    for region, group in table.groupby("region"):
        pair = [group, summary(group, label.format(region))]
        parts += reversed(pair) if above else pair
    return stacked(*parts)


def described(table, *lines):
    return stacked(pd.DataFrame(lines, columns=table.columns), table)


@pytest.fixture(params=["chunks"])
def read(request, tmp_path, monkeypatch):
    if request.param == "chunks":
        monkeypatch.setattr(source, "CHUNK_CELLS", 1)

    def read(table, **options):
        path = tmp_path / ("table.xlsx" if request.param == "xlsx" else "table.csv")
        if request.param == "xlsx":
            table.to_excel(path, index=False)
        elif request.param == "semicolons":
            spelled = table.map(lambda cell: str(cell).replace(".", ","), na_action="ignore")
            spelled.to_csv(path, index=False, sep=";")
        else:
            table.to_csv(path, index=False)
        return read_table(path, **options)

    return read


def assert_same(found, expected):
    assert_frame_equal(found[0], expected[0], check_exact=True)
    np.testing.assert_array_equal(found[1], expected[1])


SUMMARIES = {
    "below": (lambda t: stacked(t, summary(t, "Total")), "line 62: .*'Total'"),
    "above": (lambda t: stacked(summary(t, "Grand total:"), t), "line 2: .*'Grand total:'"),
    "German": (lambda t: stacked(t, summary(t, "Summe", column="kind")), "line 62: .*'Summe'"),
    "any word": (lambda t: stacked(t, summary(t, "Kaikki").assign(kind="mall")), "line 62: "),
    "no label": (lambda t: stacked(t, summary(t, None)), "line 62: "),
    "no label, above": (lambda t: stacked(summary(t, None), t), "line 2: "),
    "rounded": (lambda t: stacked(t, summary(t, "TOTAL", digits=0).assign(kind="mall")), "line 62: "),
    "one column": (lambda t: stacked(t, summary(t, "Total")[["region", "sales"]]), "line 62: "),
    "formulas never worked out": (lambda t: stacked(t, summary(t, "Total")[["region"]]), "line 62: .*'Total'"),
    "stale": (lambda t: stacked(t, summary(t[3:], "Total").assign(kind="mall")), "line 62: "),
    "mean": (lambda t: stacked(t, summary(t, "Average", "mean", 1).assign(kind="mall")), "line 62: .*'Average'"),
    "several": (
        lambda t: stacked(t, *(summary(t, how.title(), how) for how in ("min", "max", "median", "std", "mean", "sum"))),
        "line 62, 63, 64, 65, 66 and 1 more: ",
    ),
    "both ends": (lambda t: stacked(summary(t, "Sum"), t, summary(t, "Mean", "mean")), "line 2, 63: "),
    "subtotals": (lambda t: stacked(grouped(t, "{} Total"), summary(t, "Grand Total")), "'East Total'"),
    "subtotals above": (lambda t: stacked(grouped(t, "Subtotal", above=True), summary(t, "Total")), "line 2, "),
    "total above subtotals": (lambda t: stacked(summary(t, "Total"), grouped(t, "Total {}")), "line 2, "),
    "subtotals without a word": (lambda t: grouped(t, "{}"), "sums or means"),
    "describe": (lambda t: stacked(t, t.describe().reset_index(names="region")), "line 62, .*'count', 'mean'"),
    "units": (lambda t: described(t, [None, None, "m²", "people", "EUR"]), "line 2: .*'m²'"),
    "bracketed units": (lambda t: described(t, ["[-]", "[-]", "(sq m)", "[1]", "[k€]"]), "line 2: .*units"),
    "dashes": (lambda t: described(t, [None, None, "-", "-", "-"]), "line 2: .*'-'"),
    "one unit": (lambda t: described(t, ["Unit", None, None, None, "kg"]), "line 2: .*'kg'"),
    "second header": (lambda t: described(t, ["Gebiet", "Art", "Fläche", "Personal", "Umsatz"]), "line 2: .*'Fläche'"),
    "units below": (lambda t: stacked(t, described(t, [None, None, "m2", None, "$"])[:1]), "line 62: .*'m2'"),
}


def in_formats(names, in_all):
    """Each case in a CSV file that is read in small chunks, and some in every format."""
    cases = [(name, kind) for name in names for kind in (FORMATS if name in in_all else ["chunks"])]
    return pytest.mark.parametrize(("name", "read"), cases, indirect=["read"])


@in_formats(SUMMARIES, {"below", "no label, above", "rounded", "several", "subtotals", "units", "second header"})
def test_rows_that_are_not_data_are_skipped(read, name):
    added, message = SUMMARIES[name]
    with pytest.warns(KernevoWarning, match=f"{message}.*--all-rows") as caught:
        found = read(added(shops()))
    assert len(caught) == 1
    assert_same(found, read(shops()))


@pytest.mark.parametrize("read", FORMATS, indirect=True)
def test_footnotes_under_a_total_are_skipped(read):
    table = shops()
    notes = pd.DataFrame({"region": ["Source: the tills", "* before tax"]})
    with pytest.warns(KernevoWarning, match="line 62: skipped as totals|line 63, 64: .*a footnote.*--all-rows"):
        found = read(stacked(table, summary(table, "Total"), notes))
    assert_same(found, read(table))


def test_units_may_come_again_with_the_header(read):
    table = shops()
    again = pd.DataFrame([table.columns], columns=table.columns)
    pages = [described(page, [None, None, "m2", "persons", "EUR"]) for page in (table[:30], table[30:])]
    with pytest.warns(KernevoWarning, match="line 2: skipped as units|line 33, 34: .*repeated header"):
        found = read(stacked(pages[0], again, pages[1]))
    assert_same(found, read(table))


def test_a_table_of_numbers_alone_loses_its_sums_and_means(read):
    table = shops()[AMOUNTS]
    with pytest.warns(KernevoWarning, match="line 62, 63: skipped"):
        found = read(stacked(table, table.agg(["sum", "mean"]).round(2)))
    assert_same(found, read(table))


def test_a_label_among_numbers_is_enough(read):
    table = shops()[AMOUNTS]
    with pytest.warns(KernevoWarning, match="line 62: skipped.*'Total'"):
        found = read(stacked(table, pd.DataFrame({"area": ["Total"], "staff": [7], "sales": [1.5]})))
    assert_same(found, read(table))


def test_many_small_groups_lose_their_subtotals(read):
    table = shops(200).assign(region=[f"R{k // 2:03}" for k in range(200)])
    with pytest.warns(KernevoWarning, match="and 96 more: skipped as totals"):
        found = read(stacked(grouped(table, "{} total"), summary(table, "Total")))
    assert_same(found, read(table))


@pytest.mark.parametrize("above", ["Total,,9999,99,9999\n", ",,m2,persons,EUR\n"])
def test_totals_and_units_above_the_header_are_titles(tmp_path, above):
    (tmp_path / "clean").write_text(shops().to_csv(index=False))
    (tmp_path / "table").write_text(above + shops().to_csv(index=False))
    with pytest.warns(KernevoWarning, match="skipped 1 title row"):
        assert_same(read_table(tmp_path / "table"), read_table(tmp_path / "clean"))


def renamed(table, rows, name, column="region"):
    table.loc[rows, column] = name
    return table


def alone(table, row, name):
    return renamed(renamed(table, [row], None, table.columns), [row], name)


DATA = {
    "a company": lambda: renamed(shops(), [30], "Total"),
    "a company in several years": lambda: renamed(shops(), [0, 20, 40, 59], "Total"),
    "a longer name, last": lambda: renamed(shops(), [59], "Total Wine"),
    "a person": lambda: renamed(shops(), [59], "Max"),
    "a rating": lambda: renamed(shops(300), list(range(2, 300, 3)), "Average", "kind"),
    "a rating, sorted": lambda: renamed(shops(), range(40, 60), "Average", "kind"),
    "missing labels": lambda: renamed(shops(), [0, 7, 8, 30, 59], None),
    "copies": lambda: renamed(shops().loc[np.repeat(range(30), 2)].reset_index(drop=True), [1, 3, 59], "Total"),
    "a person without a kind": lambda: renamed(renamed(shops(), [59], "Max"), [59], None, "kind"),
    "a rating without numbers": lambda: renamed(renamed(shops(), [59], "Average", "kind"), [59], None, AMOUNTS),
    "a long name alone": lambda: alone(shops(), 30, "Bank of the North West"),
    "a number sign alone": lambda: alone(shops(), 59, "#12"),
    "small sums": lambda: pd.DataFrame({"a": [1, 2, 3], "b": [2, 4, 6], "y": [5, 10, 15]}),
    "a centre point": lambda: pd.DataFrame({"a": [10.5, 20.5] * 2 + [15.5], "b": [1, 1, 901, 901, 451]}),
}


@in_formats(DATA, {"a company", "missing labels", "a long name alone"})
def test_rows_of_data_are_kept_in_silence(read, name):
    table = DATA[name]()
    np.testing.assert_array_equal(read(table)[1], table.iloc[:, -1])


@pytest.mark.parametrize("seed", range(12))
def test_small_whole_numbers_do_not_add_up_by_chance(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(12, 150)
    table = pd.DataFrame(rng.integers(0, rng.integers(2, 12), (rows, rng.integers(1, 5)))).add_prefix("q")
    table["rating"] = rng.permutation(np.resize(["Total", "Average", "Poor", None, "Good"], rows))
    table["y"] = rng.integers(0, 3, rows)
    table.to_csv(tmp_path / "table", index=False)
    np.testing.assert_array_equal(read_table(tmp_path / "table")[1], table.y)


def test_a_true_total_does_not_vouch_for_a_row_that_adds_up_by_chance(read):
    table = pd.DataFrame({"name": list("abcdefghijklmnopqrst"), "a": [0, 1] * 10, "y": [0, 1, 900, 70] * 5})
    table.loc[2] = [None, 1, 1]
    total = pd.DataFrame({"a": [table.a.sum()], "y": [table.y.sum()]})
    with pytest.warns(KernevoWarning, match="line 22: skipped"):
        np.testing.assert_array_equal(read(stacked(table, total))[1], table.y)


def test_a_row_that_may_be_either_is_kept_with_a_warning(read):
    table = renamed(shops(), [59], "Total")
    with pytest.warns(KernevoWarning, match="line 61: 'Total' may label totals"):
        np.testing.assert_array_equal(read(table)[1], table.sales)
    np.testing.assert_array_equal(read(table, all_rows=True)[1], table.sales)


@pytest.mark.parametrize(("labels", "kind"), [(["SD"], None), (["Average"], None), (["ALL", "SD"], "mall")], ids=str)
def test_a_word_that_data_has_too_needs_its_numbers(read, labels, kind):
    rows = range(60 - len(labels), 60)
    table = renamed(renamed(shops(), rows, labels), rows, kind, "kind")
    with pytest.warns(KernevoWarning, match="may label totals"):
        np.testing.assert_array_equal(read(table)[1], table.sales)


@pytest.mark.parametrize("names", [AMOUNTS, ["day", "hours", "count"]], ids=["names", "names like units"])
@pytest.mark.parametrize("cells", [["closed"] * 3, ["T", "M", None], ["oops", None, None]], ids=str)
def test_a_first_row_with_flags_for_its_numbers_is_data(read, names, cells):
    table = shops().astype(object).drop(columns="kind").set_axis(["region", *names], axis=1)
    table.loc[0] = ["Islands", *cells]
    with pytest.warns(KernevoWarning, match=f"'{cells[0]}'|'M'"):
        X, _ = read(table)
    assert X["region"].to_list() == table.region.tolist()


def test_a_first_row_with_a_word_for_a_gap_is_data(read):
    table = shops().astype(object)
    table.loc[0, ["region", "kind", "area", "staff"]] = ["Islands", "boat", "unknown", "<5"]
    table.loc[0, "sales"] = None
    assert len(read(table, column_types={"area": "category", "staff": "category"})[1]) == 60


def test_all_rows_keeps_a_total(read):
    assert read(stacked(shops(), summary(shops(), "Total")), all_rows=True)[1][-1] == round(shops().sales.sum(), 2)


def test_the_commands_skip_totals_and_units(cli, monkeypatch):
    table = shops()
    table.to_csv("clean.csv", index=False)
    full = stacked(summary(table, "Total"), grouped(table, "{} Total"))
    described(full, [None, None, "m2", "persons", "EUR"]).to_csv("full.csv", index=False)
    fit = cli("fit", "full.csv", "--kernel", "linear()", "--C", 1, "--jobs", 1, "--out", "m.kev", "--json").json
    assert fit["rows"] == 60
    monkeypatch.setattr(source, "CHUNK_CELLS", 1)
    scores = [cli("evaluate", "m.kev", name, "--json").json["rmse"] for name in ("clean.csv", "full.csv")]
    assert scores[0] == scores[1]
    clean = cli("predict", "m.kev", "clean.csv")
    found = cli("predict", "m.kev", "full.csv")
    assert "'East Total'" in found.err
    np.testing.assert_allclose(pd.read_csv(io.StringIO(found.out)), pd.read_csv(io.StringIO(clean.out)))


WRITTEN = {
    "own name": lambda t: grouped(t, "{}").fillna({"kind": "mall"}).to_csv(index=False),
    "own name, above": lambda t: grouped(t, "{}", above=True).fillna({"kind": "mall"}).to_csv(index=False),
    "summary": lambda t: t.to_csv(index=False) + "\nSummary\n" + t.groupby("region")[AMOUNTS].mean().to_csv(),
    "two exports": lambda t: "".join("\ufeff" + part.to_csv(index=False, quoting=1) for part in (t[:30], t[30:])),
    "titled pages": lambda t: "".join("Summary\n" + part.to_csv(index=False) for part in (t[:50], t[50:])),
}


@pytest.mark.parametrize("read", ["csv"], indirect=True)
@pytest.mark.parametrize("name", WRITTEN)
def test_only_the_data_of_a_report_is_read(tmp_path, read, name):
    (tmp_path / "report").write_text(WRITTEN[name](shops()), encoding="utf-8")
    with pytest.warns(KernevoWarning, match="skipped"):
        found = read_table(tmp_path / "report")
    assert_same(found, read(shops()))


@pytest.mark.parametrize("form", ["{} kg", "CHF {}", "{} m2"])
def test_a_total_with_units_is_skipped(read, form):
    table = stacked(shops(), summary(shops(), "Total"))[["region", "area", "sales"]]
    with pytest.warns(KernevoWarning, match="line 62: skipped as totals"):
        _, y = read(table.assign(area=table.area.map(form.format), sales=table.sales.map(form.format)))
    np.testing.assert_array_equal(y, shops().sales)
