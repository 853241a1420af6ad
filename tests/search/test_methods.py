"""The published methods, read beside their papers."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.svm import SVC

from examples import customers, standardised
from kernevo import EvolvedSVC, InputError, parse_kernel, read_table
from kernevo.search.candidates import Proposal
from kernevo.search.methods.combined_ga import decode
from kernevo.strategies import CombinedGA, GeneticKernel, PolyGrid, RadialGrid, Strategy, TreeGP


def test_the_papers_sizes():
    methods = (TreeGP, GeneticKernel, CombinedGA, RadialGrid, PolyGrid)
    assert [method().planned for method in methods] == [2550, 2550, 750, 81, 144]


def test_gp_is_steady_state_within_its_depth():
    model = EvolvedSVC(TreeGP(population=20, generations=8, max_depth=5), random_state=0).fit(*standardised("wine"))
    records = model.run_.history
    assert Counter(record.generation for record in records) == dict.fromkeys(range(9), 20)
    assert all(record.kernel.depth <= 5 and not record.kernel.is_vector and record.C == 1 for record in records)
    living = records[:20]
    for child in records[20:]:
        assert set(child.parents) <= {record.index for record in living}
        worst = int(np.argmin([record.score for record in living]))
        living[worst] = child if child.score > living[worst].score else living[worst]
    assert 0.68 < np.mean([len(record.parents) == 2 for record in records[20:]]) < 0.92


def test_gp_fitness_is_an_svms_accuracy_on_a_third_of_the_rows_as_given():
    X, y = standardised("breast_cancer")
    X = np.tanh(X)
    model = EvolvedSVC("gp", kernel="GN(x, z) + SP(z, x)", C=1, random_state=0).fit(X, y)
    held = model.run_.objective.folds.validation[0]
    assert held.sum() == 189
    assert model.best_score_ == pytest.approx(SVC(kernel=model.kernel_).fit(X[~held], y[~held]).score(X[held], y[held]))
    assert (model.predict(X) == SVC(kernel=model.kernel_).fit(X, y).predict(X)).all()


def test_gk_kernels_are_symmetric():
    method, rng = GeneticKernel(), np.random.default_rng(0)
    X = rng.normal(size=(6, 3))
    for _ in range(40):
        gram = method.express(method.grow(rng, 4))(X, X)
        np.testing.assert_allclose(gram, gram.T, atol=1e-9)


def test_ga_decoding():
    kernel, C = decode(np.r_[[2, 1, 0, 3, 1], [1, 1, 0, 1], np.full(15, 0.4), 1])
    expected = (
        "poly(gamma=0.01, coef0=0.4, degree=3) ** 2 * rbf(gamma=0.01) + imq(b=4.06) ** 3 * anova(gamma=0.01, degree=3)"
    )
    assert (kernel, C) == (parse_kernel(expected), 1000)


def test_ga_balances_its_sample_and_keeps_an_elite():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = X[:, 0] + rng.normal(size=3000) > 1.8
    model = EvolvedSVC(CombinedGA(population=8, generations=4, rows=300), random_state=0).fit(X, y)
    objective = model.run_.objective
    assert np.bincount(objective.validation.y).tolist() == [50, 50]
    assert len(objective.data) == 300 >= len(model.model_.expansion.support_vectors)
    bests = [row["best"] for row in model.generations()]
    assert bests == sorted(bests)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.3)


def test_gp_on_the_papers_data(shared):
    (X, y), (X_test, y_test) = (read_table(shared / "paper" / name) for name in ("a1a.gz", "a1a.t.gz"))
    model = EvolvedSVC(TreeGP(generations=4), random_state=0).fit(X, y)
    assert model.score(X_test[:5000, : X.shape[1]], y_test[:5000]) > 0.8


@pytest.mark.parametrize("settings", [{"population": 1}, {"crossover": 1.5}, {"max_depth": 2.5}, {"generations": -1}])
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        TreeGP(**settings)


def test_a_new_strategy_is_one_class():
    @dataclass(frozen=True)
    class Halving(Strategy):
        name = "halving"
        planned = 4

        def propose(self, setting):
            for generation in range(99):
                yield [Proposal(parse_kernel(f"imq(b={2.0**-generation})"), 1.0, generation)]

    assert [row["kernel"] for row in EvolvedSVC(Halving()).fit(*customers(60)).history_][-1] == "imq(b=0.125)"
