"""The verdict's findings, on outcomes whose standing is known."""

import numpy as np

from kernevo.report.scores import Outcome
from kernevo.report.verdict import Baseline, verdict_of


def right_on(n_right):
    truth = np.arange(200) % 2
    predicted = np.where(np.arange(200) < n_right, truth, 1 - truth)
    return Outcome(truth, predicted, np.ones(200), np.full((200, 2), 0.5))


def test_only_a_gap_beyond_chance_after_holms_correction_is_a_win_or_a_loss():
    better, worse = (Baseline(name, name, right_on(count)) for name, count in (("better", 180), ("worse", 120)))
    # Alone, six rows to none has p = 0.031. As the smaller of the two that are left, it has 0.062.
    close = Baseline("close", "close", right_on(144))
    constant = Baseline("constant", "constant", right_on(149), is_constant=True)
    verdict = verdict_of(right_on(150), [better, worse, close, constant], "accuracy", "churn")
    assert (verdict.wins, verdict.ties, verdict.losses) == ([worse], [close, constant], [better])
    assert verdict.is_unproven


def test_one_rare_case_settles_nothing():
    truth = (np.arange(300) == 0).astype(int)

    def ranking(chances):
        return Outcome(truth, np.zeros(300, int), np.ones(300), np.column_stack([1 - chances, chances]))

    chances = np.linspace(0.4, 0.1, 300)
    verdict = verdict_of(ranking(chances), [Baseline("b", "b", ranking(chances[::-1]))], "roc_auc", "fraud")
    assert (verdict.few_cases, len(verdict.ties)) == (1, 1)
