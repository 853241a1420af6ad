import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import kernevo
from kernevo import EvolvedSVR, InputError, KernevoNotice, compare

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.KernevoNotice")


def test_the_key_is_recognised_and_every_size_is_forecast_as_well(stores):
    assert (stores.model.series_column_, stores.model.time_column_) == ("store", "month")
    assert stores.errors().max() < 0.07


def test_the_formula_says_what_is_shared_and_what_is_own(promoted):
    sentences = {term.columns: term.description for term in reversed(promoted.model.terms_)}
    assert sentences["month",].startswith("A cycle of a year in month: sales is highest in April")
    assert sentences["promotion",].startswith("promotion: sales is higher at 1")
    assert sentences["store", "month"].startswith("For each store, a")
    raised, plain = (promoted.model.predict(promoted.X.assign(promotion=flag)) for flag in (1, 0))
    assert np.log(raised / plain) == pytest.approx(0.4, abs=0.03)


def test_one_series_size_changes_no_other(stores, simulate, fit_panel):
    table = simulate()
    table.loc[table.store == "Brill", "sales"] *= 1000
    factors = fit_panel(table).model.predict(stores.X) / stores.model.predict(stores.X)
    assert factors == pytest.approx(np.where(stores.X.store == "Brill", 1000, 1), rel=1e-3)


def test_the_order_of_the_rows_does_not_matter(stores, simulate, fit_panel):
    shuffled = fit_panel(simulate().sample(frac=1, random_state=0), series_column="store")
    assert shuffled.model.predict(stores.X) == pytest.approx(stores.model.predict(stores.X))


def test_numbers_and_several_columns_may_be_the_key(simulate, fit_panel):
    table = simulate({f"{shop}{item}": 10.0**shop for shop in (1, 2, 3) for item in "ab"})
    table = table.assign(item=table.store.str[1], store=table.store.str[0].astype(int), region="north")
    table.loc[table.store == 3, "region"] = "south"
    with pytest.warns(KernevoNotice, match="Left out 'region': the same throughout each series"):
        panel = fit_panel(table)
    assert panel.model.series_column_ == ["store", "item"]
    assert panel.errors().max() < 0.07
    assert panel.model.forecast(1).select("store", "item").rows() == [(k, item) for k in (1, 2, 3) for item in "ab"]


def test_events_at_odd_times_are_no_series():
    rng = np.random.default_rng(0)
    days = np.sort(rng.integers(0, 60, 300))
    X = pd.DataFrame(
        {"day": days, "area": rng.normal(size=300), **{name: rng.choice(list("uvwxyz"), 300) for name in "abc"}}
    )
    assert EvolvedSVR(time_column="day", max_evaluations=3).fit(X, X.area + days / 60).series_column_ is None


def test_gaps_short_series_zeros_and_repeats(simulate, fit_panel):
    table = simulate({"Ashby": 3, "Brill": 40, "Crewe": 900, "Shut": 0, "Young": 70})
    table = table[(table.store != "Young") | (table.month >= "2022-09")]
    table = table[(table.store != "Brill") | (np.arange(len(table)) % 3 > 0)]
    again = table[table.store == "Crewe"]
    panel = fit_panel(pd.concat([table, again.assign(sales=again.sales * 1.01)]).sort_values(["store", "month"]))
    assert panel.model.series_column_ == "store"
    assert panel.errors().drop("Shut").max() < 0.08
    shut = panel.model.forecast(3).filter(store="Shut")
    assert not shut.select("prediction", "lower", "upper").to_numpy().any()


def test_sparse_counts_add_up_in_each_series_and_are_never_negative(simulate, fit_panel):
    table = simulate({f"item {k}": 0.3 * 3.0**k for k in range(8)})
    panel = fit_panel(table.assign(sales=np.random.default_rng(0).poisson(table.sales)))
    past = panel.past.assign(fitted=panel.model.predict(panel.past)).groupby("store")[["sales", "fitted"]].sum()
    assert past.fitted.to_numpy() == pytest.approx(past.sales.to_numpy(), rel=0.01)
    assert panel.model.forecast(12)["lower"].min() >= 0


def test_a_slip_is_judged_by_its_own_series(simulate, fit_panel):
    table = simulate()
    table.loc[58, "sales"] *= 1000  # which is still an ordinary sale for a larger store
    with pytest.warns(kernevo.KernevoWarning, match="outlier .* in row 59"):
        assert fit_panel(table).errors().max() < 0.07


def test_series_on_both_sides_of_zero(simulate, fit_panel):
    table = simulate()
    panel = fit_panel(table.assign(sales=np.log(table.sales) - 5))
    assert np.abs(panel.model.predict(panel.X) - panel.future.sales).max() < 0.2


def test_steady_growth_goes_on(simulate, fit_panel):
    table = simulate(n_months=120)
    rates = table.store.map(dict(zip(table.store.unique(), [0.0, 0.01, 0.02, 0.02, 0.03], strict=True)))
    assert fit_panel(table.assign(sales=table.sales * np.exp(rates * (table.index % 120)))).errors().max() < 0.1


def test_a_new_series_gets_the_shared_terms_and_a_wide_interval(stores):
    new = stores.X[stores.X.store == "Crewe"].assign(store="Frome")
    with pytest.warns(kernevo.KernevoWarning, match="store"):
        predictions, (lower, upper) = stores.model.predict(new), stores.model.predict_interval(new).T
    assert np.corrcoef(np.log(predictions), np.sin(np.arange(12) * np.pi / 6))[0, 1] > 0.98
    assert lower.max() < 3
    assert upper.min() > 2e5


def test_intervals_are_each_series_own_and_widen(fit_panel):
    rng = np.random.default_rng(0)
    steps = np.tile([0.01, 0.08], 15)[:, None]
    months = pd.date_range("2012-01-01", periods=100, freq="MS")
    sales = 100 * np.exp((steps * rng.normal(size=(30, 100))).cumsum(axis=1))
    names = [f"s{k:02}" for k in range(30)]
    panel = fit_panel(
        pd.DataFrame({"store": np.repeat(names, 100), "month": np.tile(months, 30), "sales": sales.ravel()})
    )
    lower, upper = panel.model.predict_interval(panel.X).T
    is_covered = panel.future.sales.between(lower, upper).to_numpy().reshape(30, 12)
    assert min(is_covered[::2].mean(), is_covered[1::2].mean()) > 0.7
    widths = np.log(upper / lower).reshape(30, 12)
    assert widths[1::2].mean() > 4 * widths[::2].mean()
    assert (widths[:, -1] > 1.8 * widths[:, 0]).all()


def test_a_quantile_holds_in_many_series(simulate, fit_panel):
    panel = fit_panel(simulate({f"s{k}": 2.0**k for k in range(20)}), quantile=0.9)
    assert np.mean(panel.future.sales <= panel.model.predict(panel.X)) == pytest.approx(0.9, abs=0.07)


def test_the_formula_can_be_given_back(stores, simulate, fit_panel):
    again = fit_panel(simulate(), kernel=str(stores.model.kernel_), C=stores.model.C_, target_transform="log")
    assert again.model.predict(stores.X) == pytest.approx(stores.model.predict(stores.X), rel=1e-6)


def test_a_refit_moves_on_to_the_later_rows(stores, simulate):
    table = simulate()
    refitted = copy.copy(stores.model).refit(table.drop(columns="sales"), table.sales)
    assert str(refitted.forecast(1)["month"][0]) == "2024-01-01"
    assert refitted.predict(stores.X) == pytest.approx(stores.future.sales.to_numpy(), rel=0.1)


def test_reasons_add_up_in_each_series_own_units(promoted):
    explanation = promoted.model.explain(promoted.X)
    predictions = promoted.model.predict(promoted.X)
    assert explanation.base_values + explanation.values.sum(axis=1) == pytest.approx(predictions)
    is_promoted = promoted.X.promotion.to_numpy() > 0
    assert (explanation.values[is_promoted, 2] / predictions[is_promoted]).min() > 0.15


def test_a_file_and_an_onnx_graph_predict_the_same(promoted, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    promoted.model.save(tmp_path / "m.kev")
    loaded = kernevo.load(tmp_path / "m.kev")
    assert loaded.forecast(12, promoted.X).equals(promoted.model.forecast(12, promoted.X))
    assert [term.description for term in loaded.terms_] == [term.description for term in promoted.model.terms_]
    loaded.to_onnx(tmp_path / "m.onnx")
    X = promoted.X
    seconds = X.month.to_numpy("M8[s]").astype(float)
    feeds = {"store": X.store.to_numpy(object), "month": seconds, "promotion": X.promotion.to_numpy(float)}
    (predictions,) = runtime.InferenceSession(tmp_path / "m.onnx").run(None, feeds)
    assert predictions == pytest.approx(loaded.predict(X), rel=1e-5)
    with pytest.raises(InputError, match="many series cannot be compressed"):
        loaded.compress()


def test_the_baseline_repeats_each_series_own_season(stores):
    past, future = stores.past, stores.future
    result = compare(
        past[["store", "month"]], past.sales, X_test=stores.X, y_test=future.sales, methods=["seasonal-naive"]
    )
    last_year = past.sales[past.month >= "2022"].to_numpy()
    assert result.methods["seasonal-naive"]["test"]["mae"] == pytest.approx(np.abs(last_year - future.sales).mean())


def test_the_report_scores_each_series_and_draws_the_worst(stores):
    past, future = stores.past, stores.future
    naive = (future.sales - past.sales[past.month >= "2022"].to_numpy()).abs().groupby(future.store).mean()
    ratios = (future.sales - stores.model.predict(stores.X)).abs().groupby(future.store).mean() / naive
    html = stores.model.report(X_test=stores.X, y_test=future.sales).html
    assert f"seasonal-naive forecast in {(ratios < 1).sum()} of 5 series" in html
    assert f"The worst: &#39;{ratios.idxmax()}&#39;, with {ratios.max():.2g} times" in html
    assert "Each series" in stores.model.report().html


@pytest.mark.parametrize("flags", [[], ["--series", "store"], ["--group", "store", "--time-column", "month"]])
def test_from_a_file_to_a_forecast(cli, simulate, flags):
    simulate().to_csv("sales.csv", index=False)
    result = cli("fit", "sales.csv", "--json", "--jobs", 1, *flags).json
    assert result["series_column"] == "store"
    assert result["series_test"]["series"] == 5
    assert result["series_test"]["median_error_ratio"] < 1
    lines = cli("forecast", "sales.kev", "--horizon", 2).out.splitlines()
    assert lines[0] == "store,month,prediction,lower,upper"
    assert [line[:16] for line in lines[1:4]] == ["Ashby,2024-01-01", "Ashby,2024-02-01", "Brill,2024-01-01"]


def test_a_key_needs_a_time_and_a_column(stores):
    X, y = stores.past[["store", "month"]], stores.past.sales
    with pytest.raises(InputError, match="needs each row's time too"):
        EvolvedSVR(series_column="store", time_column=False).fit(X, y)
    with pytest.raises(InputError, match="no column 'shop' for series_column"):
        EvolvedSVR(series_column="shop").fit(X, y)


def test_a_series_is_zero_before_it_opens_and_after_it_closes(stores, simulate, fit_panel, tmp_path):
    table = simulate()
    is_shut = ((table.store == "Ashby") & (table.month < "2020")) | (
        (table.store == "Brill") & (table.month >= "2021-06")
    )
    panel = fit_panel(table.assign(sales=table.sales * ~is_shut))
    assert np.array_equal(panel.model.predict(table) == 0, is_shut)
    assert panel.errors().drop("Brill").max() < 0.07
    lower, upper = panel.model.predict_interval(stores.X[stores.X.store == "Crewe"]).T
    assert (upper / lower).max() < 1.4
    pytest.importorskip("onnxruntime")
    panel.model.to_onnx(tmp_path / "m.onnx")  # which checks itself


def daily(n_shops, n_days):
    shops = np.repeat(np.arange(n_shops), n_days)
    return pd.DataFrame({"shop": shops, "day": np.tile(pd.date_range("2024-01-01", periods=n_days), n_shops)})


def test_some_shops_are_shut_on_sundays():
    X = daily(6, 210)
    y = np.random.default_rng(0).normal(100, 4, len(X)) * ((X.shop > 1) | (X.day.dt.day_of_week < 6))
    sundays = EvolvedSVR(n_jobs=1, random_state=0).fit(X, y).forecast(7)["prediction"].to_numpy()[6::7]
    assert sundays == pytest.approx([0, 0, 100, 100, 100, 100], abs=6)


def test_a_grid_of_noise_is_many_series_unless_the_user_says_not():
    X = daily(12, 30)
    y = np.random.default_rng(0).poisson(0.2 + X.shop / 10)
    assert EvolvedSVR(n_jobs=1, random_state=0).fit(X, y).forecast(1)["shop"].to_list() == list(range(12))
    assert EvolvedSVR(series_column=False, max_evaluations=3).fit(X, y).series_column_ is None


def test_rare_levels_of_a_shared_term_have_their_own_effects():
    rng = np.random.default_rng(0)
    X = daily(200, 100).assign(price=rng.uniform(1, 2, 20_000), event="none")
    X.loc[rng.choice(len(X), 100, replace=False), "event"] = np.tile(list("abcdefghij"), 10)
    factors = dict(zip("abcdefghij", [0.5, 2] * 5, strict=True))
    y = 50 / X.price * X.event.map(factors).fillna(1) * rng.normal(1, 0.02, len(X))
    formula = "rbf(price) + linear(event) + 0.001 * same(shop) * walk(day, reach=500)"
    model = EvolvedSVR(kernel=formula, C=1000, target_transform="log", n_jobs=1).fit(X, y)
    rows = X.iloc[[99] * 11].assign(event=["none", *factors])
    assert model.predict(rows)[1:] / model.predict(rows)[0] == pytest.approx(list(factors.values()), rel=0.05)


def test_folds_of_unseen_series_are_not_told_their_sizes(stores):
    X, y = stores.past[["store", "month"]], stores.past.sales
    folds = list(GroupKFold(5).split(X, y, X.store))
    model = EvolvedSVR(time_column="month", cv=folds, max_evaluations=5, n_jobs=1, loss="squared_error").fit(X, y)
    assert np.sqrt(-model.best_score_) > y.std() / 2


@pytest.mark.filterwarnings("ignore::kernevo.KernevoWarning")
def test_a_short_time_limit_keeps_each_series_latest_rows():
    X = daily(1500, 100)
    model = EvolvedSVR(time_limit=0.3, n_jobs=1).fit(X, np.random.default_rng(0).normal(50, 1, len(X)))
    assert model.model_.origin.rows < len(X)
    assert model.forecast(1)["day"].unique().cast(str).to_list() == ["2024-04-10"]
