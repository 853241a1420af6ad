import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVR, InputError, KernevoNotice

pytestmark = pytest.mark.filterwarnings("ignore::kernevo.KernevoNotice")


def on_a_line(times):
    X = pd.DataFrame({"when": times})
    y = np.arange(len(X)) + np.random.default_rng(0).normal(size=len(X))
    return EvolvedSVR(kernel="linear(when)", C=1, time_column="when", n_jobs=1).fit(X, y)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("frequency", ["D", "B", "W-FRI", "4W", "MS", "ME", "QS", "QE", "YS", "h", "15min", "bh"])
def test_later_times_go_on_as_pandas_has_them(frequency, zone):
    count = 200 if frequency == "bh" else 80
    times = pd.date_range(end="2023-04-10", periods=count + 31, freq=frequency, tz=zone)
    later = on_a_line(times[:count]).forecast(30)["when"].to_list()
    assert [pd.Timestamp(time) for time in later] == list(times[count : count + 30])


@pytest.mark.parametrize(
    ("times", "expected"), [(np.arange(5, 125, 2), 125), (np.round(1990 + np.arange(60) / 12, 3), 1995)]
)
def test_later_numbers(times, expected):
    assert on_a_line(times).forecast(1)["when"][0] == pytest.approx(expected, abs=1e-3)


def test_a_matrix_with_no_names():
    model = EvolvedSVR(time_column=0, n_jobs=1, random_state=0).fit(np.arange(60.0)[:, None], 2 * np.arange(60.0))
    assert model.forecast(3)["prediction"].to_numpy() == pytest.approx([120, 122, 124], abs=0.5)


def test_a_forecast_is_the_prediction_of_the_later_rows(stores):
    table = stores.model.forecast(12, coverage=0.8)
    assert table.columns == ["store", "month", "prediction", "lower", "upper"]
    assert table["prediction"].to_numpy() == pytest.approx(stores.model.predict(stores.X))
    assert table.select("lower", "upper").to_numpy() == pytest.approx(stores.model.predict_interval(stores.X, 0.8))


def test_other_columns_are_named_and_matched(promoted):
    model, X = promoted.model, promoted.X
    with pytest.raises(InputError, match="needs the future values of 'promotion'"):
        model.forecast(12)
    expected = model.predict(X)
    for given in (X.sample(frac=1, random_state=0), X.drop(columns="month")):
        assert model.forecast(12, given)["prediction"].to_numpy() == pytest.approx(expected)
    for given in (X[:12].drop(columns="store").assign(promotion=1), {"promotion": [1] * 12}):
        assert model.forecast(12, given)["prediction"].to_numpy() == pytest.approx(model.predict(X.assign(promotion=1)))
    with pytest.raises(InputError, match="no row for 'store' 'Ashby' and 'month' 2024-01-01"):
        model.forecast(13, X)


@pytest.mark.filterwarnings("ignore::kernevo.KernevoWarning")
def test_a_new_series_among_the_future_rows_is_forecast_too(promoted):
    X = pd.concat([promoted.X, promoted.X[:12].assign(store="Bath")])
    assert promoted.model.forecast(1, X)["store"].to_list() == ["Ashby", "Bath", "Brill", "Crewe", "Derby", "Eccles"]


def test_the_command_reads_the_future_from_a_file(cli, promoted):
    promoted.model.save("m.kev")
    promoted.X.to_csv("plan.csv", index=False)
    assert "'promotion'" in cli("forecast", "m.kev", "--horizon", 12, status=2).err
    cli("forecast", "m.kev", "--horizon", 12, "--future", "plan.csv", "--out", "next.csv")
    assert pd.read_csv("next.csv").prediction.to_numpy() == pytest.approx(promoted.model.predict(promoted.X))


@pytest.mark.parametrize("horizon", [0, -1, 1.5, "3", True, 10**9])
def test_a_bad_horizon(stores, horizon):
    with pytest.raises(InputError, match=r"horizon|limit"):
        stores.model.forecast(horizon)


def test_a_model_with_no_time():
    X = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.raises(InputError, match="no time column"):
        EvolvedSVR(kernel="linear()", C=1).fit(X, X[:, 0]).forecast(1)


def test_series_that_the_future_rows_lack_are_left_out(promoted):
    X = promoted.X[promoted.X.store == "Crewe"]
    with pytest.warns(KernevoNotice, match="Left out 4 series"):
        assert promoted.model.forecast(12, X)["prediction"].to_numpy() == pytest.approx(promoted.model.predict(X))


def test_one_row_serves_all_times(promoted):
    table = promoted.model.forecast(12, {"promotion": 0})
    assert table["prediction"].to_numpy() == pytest.approx(promoted.model.predict(promoted.X.assign(promotion=0)))


def test_gaps_and_a_stray_saturday_do_not_change_the_timetable():
    days = pd.bdate_range("2024-01-01", "2024-05-31")
    kept = days[np.random.default_rng(0).random(len(days)) < 0.6].union([pd.Timestamp("2024-02-03"), days[-1]])
    assert on_a_line(kept).forecast(10)["when"].to_list() == list(pd.bdate_range("2024-06-03", periods=10).date)
