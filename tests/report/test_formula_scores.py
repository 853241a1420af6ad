"""A formula's own scores are those of the model that has no other member."""

import pytest

from examples import TASKS, customers, estimator
from kernevo import load
from kernevo.report.formula_scores import formula_scores
from kernevo.report.scores import Outcome
from kernevo.tables.labelled import Dataset


@pytest.mark.parametrize("task", TASKS)
def test_the_formula_has_every_score_of_the_model_that_has_no_blend(task, tmp_path):
    X, y = customers(task=task, seed=1)
    blend, single = (
        estimator(task, max_evaluations=40, ensemble_size=size).fit(*customers(task=task)) for size in (5, 1)
    )
    test = Dataset.of(single.model_.table(X), y, single.model_.task, None)
    expected = Outcome.of(single.model_, test.table, test.y, test.weight, 1).scores
    assert len(blend.ensemble_) > 1
    assert None not in expected.values()
    assert formula_scores(blend.model_, test, 1) == pytest.approx(expected, rel=1e-6)
    assert formula_scores(single.model_, test, 1) is None
    blend.save(tmp_path / "blend.kev")
    assert formula_scores(load(tmp_path / "blend.kev").model_, test, 1) == pytest.approx(expected, rel=1e-6)


def test_a_users_threshold_holds_for_the_formula_too():
    model = estimator(max_evaluations=20).fit(*customers()).with_threshold(0.1).model_
    assert model.formula_alone.head.threshold == pytest.approx(0.1)
