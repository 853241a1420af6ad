"""The known ways to solve a large kernel machine, each with the same kernel and squared loss, on one thread.

python benchmarks/solvers.py DATA_FOLDER

The kernel is the one that the default search finds. The methods that kernevo does not ship are written out here,
on its own Gram blocks. It prints each one's held-out RMSE over that of the exact solution, and its seconds.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from kernevo import EvolvedSVR
from kernevo.data.splits import Folds
from kernevo.runtime.stopping import Stop
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation
from kernevo.svm.gram import Workspace
from kernevo.svm.large.blocks import GramBlocks
from kernevo.svm.large.conjugate import ConjugateGradients
from kernevo.svm.large.nystrom import Nystrom
from kernevo.svm.smo import SMO
from kernevo.svm.solver import SolverOptions
from medium import tables, thirds

WIDTH = 100.0  # of the Huber loss, which is then the squared loss
SQUARES = Formulation(np.empty(0), epsilon=0, huber_width=WIDTH)


class Problem:
    """The training rows come first, and the test rows last."""

    def __init__(self, path):
        X, X_test, y, y_test = thirds(path, classify=False)
        found = EvolvedSVR(random_state=0, ensemble_size=1, target_transform=None).fit(X, y)
        model = found.model_
        features = model.encoder(model.table(X)).followed_by(model.encoder(model.table(X_test)))
        self.count = len(y)
        self.data = TrainingData(features, (np.r_[y, y_test] - y.mean()) / y.std(), np.ones(len(features)), 0)
        self.gram = Workspace(features, model.expansion.maps.__getitem__).gram(model.origin.kernel)
        self.noise = found.run_.objective.solver.formulation.huber_width / found.C_
        self.test = np.arange(self.count, len(features))

    def block(self, rows, columns):
        blocks = GramBlocks(self.gram.among(np.r_[columns, rows]))
        return blocks.whole(range(len(columns), len(columns) + len(rows)), range(len(columns)), Stop())

    def factor(self, rows):
        block = self.block(rows, rows)
        block[np.diag_indices_from(block)] += self.noise + 2e-5 * block.diagonal()
        return linalg.cho_factor(block.T, overwrite_a=True, check_finite=False)

    def exact(self, rows, test):
        return self.block(test, rows) @ linalg.cho_solve(self.factor(rows), self.data.y[rows].astype(np.float32))

    def by(self, solver, tol):
        split = Folds.holding_out(np.arange(len(self.data)) >= self.count)
        options = SolverOptions(tol, memory=2**31)
        return solver.cross_validate(self.gram, self.data, split, WIDTH / self.noise, options).values[:, 0]


def average_of_parts(problem, size=6_000):
    """Zhang, Duchi and Wainwright (2015)."""
    parts = np.array_split(np.arange(problem.count), -(-problem.count // size))
    return np.mean([problem.exact(part, problem.test) for part in parts], axis=0)


def leaves(problem, size=4_000):
    """An exact machine in each leaf of a tree, as in xRFM. The cuts follow the kernel's leading direction."""
    values = np.zeros(len(problem.data))

    def solve(rows, test):
        if len(rows) <= size:
            values[test] = problem.exact(rows, test)
            return
        features = problem.block(np.r_[rows, test], rows[:64])
        features -= features.mean(axis=0)
        along = features @ linalg.eigh(features.T @ features)[1][:, -1]
        is_low = along < np.median(along[: len(rows)])
        for side in (is_low, ~is_low):
            solve(rows[side[: len(rows)]], test[side[len(rows) :]])

    solve(np.arange(problem.count), problem.test)
    return values[problem.test]


def block_updates(problem, size=2_048, epochs=10):
    """Exact updates of random blocks of coefficients, the iteration that ASkotch speeds up."""
    rng = np.random.default_rng(0)
    train = np.arange(problem.count)
    alpha = np.zeros(problem.count, np.float32)

    def values_at(rows):
        blocks = GramBlocks(problem.gram.among(np.r_[train, rows]))
        return blocks.times(range(problem.count, problem.count + len(rows)), alpha, Stop())

    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(train), -(-problem.count // size)):
            residuals = problem.data.y[rows] - values_at(rows) - problem.noise * alpha[rows]
            alpha[rows] += linalg.cho_solve(problem.factor(rows), residuals.astype(np.float32))
    return values_at(problem.test)


METHODS = {
    "exact (conjugate gradients to 1e-3)": lambda problem: problem.by(ConjugateGradients(SQUARES), 1e-3),
    "conjugate gradients": lambda problem: problem.by(ConjugateGradients(SQUARES), 0.03),
    "2,000 Nyström centres": lambda problem: problem.by(Nystrom(SQUARES, 2_000), 0.03),
    "4,000 Nyström centres": lambda problem: problem.by(Nystrom(SQUARES, 4_000), 0.03),
    "SMO": lambda problem: problem.by(SMO(SQUARES), 0.03),
    "block updates": block_updates,
    "leaves": leaves,
    "average of parts": average_of_parts,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in ("california", "protein"):
        with threadpool_limits(1):
            problem = Problem(tables(Path(sys.argv[1]))[name])
            print(f"{name}, {problem.count:,} rows")
            errors = []
            for method, solve in METHODS.items():
                start = time.perf_counter()
                errors.append(np.sqrt(np.mean(np.square(solve(problem) - problem.data.y[problem.test]))))
                print(f"  {method}: {errors[-1] / errors[0]:.3f} in {time.perf_counter() - start:.1f} s", flush=True)
