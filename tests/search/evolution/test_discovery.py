"""Whole searches on tables whose structure is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kernevo import EvolvedSVC, EvolvedSVR, KernevoWarning, load
from kernevo.data.splits import Splitting
from kernevo.kernels.atoms import Atom
from kernevo.search.candidates import Proposal
from kernevo.search.rules import SVMSettings
from kernevo.strategies import Auto
from kernevo.svm.least_squares import LeastSquares
from kernevo.svm.solver import SolverOptions


def planted(count, seed=0):
    """A wave in `a`, and a product of `b` and `c`. The rest is idle."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (count, 5)), columns=list("abcde"))
    X["kind"] = rng.choice(["x", "y", "z"], count)
    return X, np.sin(5 * X.a) + 2.5 * X.b * X.c + rng.normal(0, 0.15, count)


def gammas_of(kernel):
    return np.log([each.value for each in kernel.all_parameters if each.name == "gamma"])


def groups_of(model):
    return {frozenset(term.columns) for term in model.terms_ if term.share > 0.02}


def test_a_regression_names_its_groups_of_columns(tmp_path):
    model = EvolvedSVR(ensemble_size=1, random_state=0).fit(*planted(300))
    assert groups_of(model) == {frozenset("a"), frozenset("bc")}
    X, y = planted(1000, seed=1)
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 0.18
    model.save(tmp_path / "model.kev")
    assert groups_of(load(tmp_path / "model.kev")) == groups_of(model)


def test_a_line_and_a_gentle_curve_do_not_pass_for_one_surface():
    X, _ = planted(300)
    y = X.a + 2 * X.b**2 + np.random.default_rng(1).normal(0, 0.2, 300)
    assert groups_of(EvolvedSVR(random_state=0).fit(X, y)) == {frozenset("a"), frozenset("b")}


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]], ids=["two classes", "three classes"])
def test_a_classifier_leaves_out_the_idle_columns(cuts):
    X, y = planted(400)
    model = EvolvedSVC(ensemble_size=1, random_state=0).fit(X, np.digitize(y, cuts))
    assert frozenset().union(*groups_of(model)) == frozenset("abc")
    X, y = planted(1000, seed=1)
    assert model.score(X, np.digitize(y, cuts)) > 0.82


@pytest.mark.parametrize("estimator", [EvolvedSVC, EvolvedSVR])
def test_pure_noise_has_no_terms_and_costs_little(estimator):
    X, _ = planted(200)
    y = np.random.default_rng(1).standard_t(3, 200)
    model = estimator(random_state=0).fit(X, y > 0 if estimator is EvolvedSVC else y)
    assert model.terms_ == []
    assert len(model.history_) < 130


def test_a_counterpart_knows_nothing_of_its_folds_validation_rows():
    X, y = planted(150)
    is_held = np.arange(150) % 3 == np.arange(3)[:, None]
    cv = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in is_held]
    shuffled = y.to_numpy().copy()
    shuffled[is_held[0]] = shuffled[is_held[0]][::-1]
    formulas = []
    for target in (y, shuffled):
        model = EvolvedSVR(cv=cv, max_evaluations=48, target_transform=None, random_state=0).fit(X, target)
        tuned = next(candidate for candidate in model.run_.history if candidate.counterparts)
        held = model.run_.objective.data.y[model.run_.objective.folds.validation[0]]
        assert len(held) == 50
        formulas.append([gammas_of(counterpart) for counterpart in tuned.counterparts])
    np.testing.assert_allclose(formulas[0][0], formulas[1][0], atol=0.06)
    assert np.abs(formulas[0][1] - formulas[1][1]).max() > 0.3


def test_no_generation_tells_a_counterpart_of_a_column_that_matters_only_in_its_validation_rows():
    X, y = planted(300)
    is_held = np.arange(300) % 2 == np.arange(2)[:, None]
    cv = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in is_held]
    y += 4 * X.e * is_held[0]
    history = EvolvedSVR(cv=cv, max_evaluations=120, target_transform=None, random_state=0).fit(X, y).run_.history
    bred = [candidate for candidate in history if candidate.counterparts]

    def leading_columns(kernels):
        atoms = [node for kernel in kernels for node in kernel.nodes() if isinstance(node, Atom)]
        return {atom.columns[0] for atom in atoms if atom.columns}

    assert len({candidate.proposal.generation for candidate in bred}) > 3
    assert "e" in leading_columns(candidate.kernel for candidate in bred)
    assert "e" in leading_columns(candidate.counterparts[1] for candidate in bred)
    assert "e" not in leading_columns(candidate.counterparts[0] for candidate in bred)


@pytest.mark.parametrize("change", [{"folds": None}, {"svm": SVMSettings(solver=LeastSquares)}])
def test_evolution_runs_under_other_rules(change):
    class Changed(Auto):
        @property
        def rules(self):
            return replace(super().rules, **change)

    model = EvolvedSVR(Changed(rows=150), max_evaluations=50, random_state=0).fit(*planted(400))
    assert model.score(*planted(200, seed=1)) > 0.8


def test_a_formula_is_scored_by_its_counterparts():
    model = EvolvedSVR(max_evaluations=48, random_state=0).fit(*planted(100))
    objective = model.run_.objective
    tuned = next(candidate for candidate in model.run_.history if candidate.counterparts)
    options = SolverOptions(objective.tol)
    parts = []
    for fold, counterpart in enumerate(tuned.counterparts):
        alone = replace(objective, folds=objective.folds[fold : fold + 1])
        parts.append(
            alone.evaluator.cross_validate(Proposal(counterpart, tuned.C, counterparts=(counterpart,)), options).values
        )
    assert tuned.score == pytest.approx(objective.scoring.score(np.vstack(parts), objective.validation), rel=1e-3)
    leaked = objective.evaluator.cross_validate(Proposal(tuned.kernel, tuned.C), options).values
    assert objective.scoring.score(leaked, objective.validation) > 0.98 * tuned.score


@pytest.mark.parametrize("groups", [None, np.arange(400) // 4], ids=["rows", "groups"])
def test_on_more_rows_a_counterpart_is_still_scored_on_rows_that_it_never_saw(groups):
    splitting, rng = Splitting(groups), np.random.default_rng(0)
    strata = np.arange(400) % 2
    searched = np.sort(rng.choice(400, 100, replace=False))
    folds = splitting[searched].folds(strata[searched], 5, rng)
    extended = splitting.extended(folds, searched, strata, rng)
    np.testing.assert_array_equal(extended.validation[:, searched], folds.validation)
    assert (extended.validation.sum(axis=0) == 1).all()
    if groups is not None:
        assert not any(set(groups[held]) & set(groups[~held]) for held in extended.validation)


@pytest.mark.filterwarnings("ignore:The search saw a stratified sample")
def test_the_structure_outlasts_a_confirmation_on_more_rows():
    model = EvolvedSVR(Auto(rows=250), random_state=0).fit(*planted(1000))
    assert groups_of(model) == {frozenset("a"), frozenset("bc")}


def test_of_two_formulas_that_are_as_good_the_shorter_is_read():
    X, y = planted(200)
    short = "rbf(a, gamma=4, view=standard) + rbf(b, c, gamma=0.5, view=standard)"
    seeds = [f"{short} + 0.001 * rbf(gamma=0.1, view=standard)", short, "rbf(a, gamma=4, view=standard)"]
    model = EvolvedSVR(seed_kernels=seeds, max_evaluations=3, C=10, random_state=0).fit(X, y)
    assert model.kernel_.size == 2


def test_random_draws_formulas_on_named_columns_too():
    model = EvolvedSVR("random", max_evaluations=40, random_state=0).fit(*planted(100))
    tuned = [candidate for candidate in model.run_.history if candidate.counterparts]
    assert tuned
    assert all(space.columns for candidate in tuned for space in candidate.kernel.spaces)


def test_a_resumed_search_scores_no_formula_again(tmp_path):
    settings = {"checkpoint": tmp_path / "run", "random_state": 0}
    first = EvolvedSVR(**settings).fit(*planted(100))
    assert any(candidate.counterparts for candidate in first.run_.history)
    assert EvolvedSVR(**settings).fit(*planted(100)).history_ == first.history_  # the seconds too


@pytest.mark.parametrize(
    ("clock", "period"),
    [
        (pd.date_range("2022-01-03", periods=260), "7 days"),
        (np.arange(1, 261), "7"),
        (2000 + np.arange(260) / 7, "1"),
    ],
    ids=["dates", "a counter", "a decimal year"],
)
def test_a_cycle_is_named_and_the_trend_goes_on(clock, period):
    steps = np.arange(260)
    truth = 50 + 0.1 * steps + np.array([0, 1, 1, 2, 6, 8, -4])[steps % 7]
    y = truth + np.random.default_rng(0).normal(0, 0.5, 260)
    X = pd.DataFrame({"when": clock})
    model = EvolvedSVR(time_column="when", random_state=0).fit(X[:200], y[:200])
    assert any(f"A cycle of {period} in when" in term.description for term in model.terms_)
    assert np.abs(model.predict(X[200:]) - truth[200:]).max() < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_week_that_the_dates_own_waves_explain_is_still_named(seed):
    days = np.arange(300)
    X = pd.DataFrame({"date": pd.date_range("2010-01-01", periods=300)})
    truth = 100 + 0.3 * days + 15 * np.sin(2 * np.pi * days / 7)
    y = truth + np.random.default_rng(seed).normal(0, 3, 300)
    model = EvolvedSVR(time_column="date", random_state=0).fit(X[:200], y[:200])
    assert any(term.description.startswith("A cycle of 7 days in date: ") for term in model.terms_)
    assert np.abs(model.predict(X[200:]) - truth[200:]).mean() < 2


@pytest.mark.parametrize("seed", range(4))
def test_a_small_budget_still_carries_the_trend_on(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"date": pd.date_range("2022-01-01", periods=400), "promo": rng.integers(0, 2, 400)})
    truth = 100 + 0.3 * np.arange(400) + 20 * X.promo.to_numpy()
    y = truth + rng.normal(0, 4, 400)
    model = EvolvedSVR(time_column="date", max_evaluations=30, random_state=0).fit(X[:300], y[:300])
    assert np.abs(model.predict(X[300:]) - truth[300:]).mean() < 3


def test_in_a_wandering_series_lucky_kernels_cannot_win():
    best_is_evolved = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"day": np.arange(120), "idle": rng.normal(size=120)})
        model = EvolvedSVR(time_column="day", random_state=0).fit(X, np.cumsum(rng.normal(size=120)))
        assert all(space.columns for part in model.ensemble_ for space in part.kernel.spaces)
        best_is_evolved.append(bool(max(model.run_.history, key=lambda candidate: candidate.score).counterparts))
    assert not all(best_is_evolved)


def test_a_budget_that_ends_on_a_new_champion_lets_it_win():
    steps = np.arange(200)
    y = 0.05 * steps + 8 * np.sin(2 * np.pi * steps / 24) + np.random.default_rng(0).normal(0, 0.5, 200)
    X = pd.DataFrame({"hour": steps})
    whole = EvolvedSVR(time_column="hour", max_evaluations=80, random_state=0).fit(X, y)
    count = 1 + next(row["candidate"] for row in whole.history_ if "periodic" in row["kernel"])
    assert "periodic" in str(EvolvedSVR(time_column="hour", max_evaluations=count, random_state=0).fit(X, y).kernel_)


def test_a_time_limit_that_leaves_out_the_structure_says_so(monkeypatch):
    monkeypatch.setattr("kernevo.fitting.name.NAMING_SHARE", 0)
    with pytest.warns(KernevoWarning, match="no room to search for terms"):
        model = EvolvedSVR(time_limit=60, max_evaluations=12, random_state=0).fit(*planted(200))
    assert {term.stability for term in model.terms_} == {None}


def test_a_given_C_is_tried_once():
    history = EvolvedSVR(C=5, random_state=0).fit(*planted(60)).run_.history
    assert {candidate.C for candidate in history} == {5}
    assert any(candidate.counterparts for candidate in history)
    assert sum(candidate.status == "repeat" for candidate in history) < len(history) / 5


def test_too_few_rows_keep_to_kernels_on_all_columns():
    model = EvolvedSVR(random_state=0).fit(*planted(13))
    assert not any(candidate.counterparts for candidate in model.run_.history)
    assert np.isfinite(model.predict(planted(5)[0])).all()


def test_a_forecast_breeds_nothing_on_a_counter_beside_its_time():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=120), "number": np.arange(120)})
    y = np.sin(X.number / 9) + X.number / 30 + np.random.default_rng(0).normal(0, 0.1, 120)
    model = EvolvedSVR(time_column="day", column_types={"number": "number"}, random_state=0).fit(X, y)
    bred = [str(candidate.kernel) for candidate in model.run_.history if candidate.counterparts]
    assert bred
    assert not any("number" in kernel for kernel in bred)


def test_a_forecast_takes_no_idle_column_unless_the_folds_prefer_it():
    rng = np.random.default_rng(0)
    steps = np.arange(144)
    X = pd.DataFrame({"month": pd.date_range("2010-01-01", periods=144, freq="MS"), "idle": rng.normal(size=144)})
    y = 200 + 1.5 * steps + 30 * np.sin(2 * np.pi * steps / 12) + rng.normal(0, 5, 144)
    history = EvolvedSVR(time_column="month", random_state=0).fit(X, y).run_.history
    highest = max(candidate.tier for candidate in history)
    assert any("idle" not in str(candidate.kernel) for candidate in history if candidate.tier == highest > 0)
