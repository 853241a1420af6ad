"""Whether the shares and directions that a default fit states are those that were planted, among correlated columns.

python benchmarks/planted_shares.py

A table has eight normal columns, of which neighbours have the correlation 0.6, and a category that follows the first.
Its signal is a sum of functions. A function's true share is its variance over the sum of theirs. The signal is the
mean of a number, or the log odds of a class.
"""

import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from kernevo import EvolvedSVC, EvolvedSVR
from timing import verdict

ROWS = {"numbers": 1_500, "classes": 4_000}
SEEDS = (0, 1, 2)
CORRELATION = 0.6
NOISE = 0.4  # of the signal's standard deviation
SPREAD_OF_LOG_ODDS = 2.5


class Part(NamedTuple):
    """A function of the named columns, and a pattern for what its sentence must say first."""

    columns: str
    function: Callable
    direction: str = ""


STRUCTURES = {
    "three lines": [
        Part("a", lambda a: a, "rises"),
        Part("b", lambda b: -0.7 * b, "falls"),
        Part("e", lambda e: 0.5 * e, "rises"),
    ],
    "a plateau, a line and levels": [
        Part("b", lambda b: 1.5 * np.tanh(1.5 * b), "rises"),
        Part("c", lambda c: -0.8 * c, "falls"),
        Part("k", lambda k: 0.9 * (k == "north") - 0.9 * (k == "south"), "highest for 'north'.*lowest for 'south'"),
    ],
    "a valley, a step and a line": [
        Part("d", lambda d: 1.5 * abs(d), "falls.*then rises"),
        Part("e", lambda e: -1.6 * (e > 0.3), "falls"),
        Part("h", lambda h: 0.6 * h, "rises"),
    ],
    "two curves and a product": [
        Part("a", lambda a: np.logaddexp(0, 2 * a), "rises"),
        Part("c", lambda c: -1.2 * np.tanh(c), "falls"),
        Part("fg", lambda f, g: 0.7 * f * g),
    ],
    "two lines and the product of one": [
        Part("b", lambda b: b, "rises"),
        Part("d", lambda d: -0.8 * d, "falls"),
        Part("bg", lambda b, g: 0.7 * b * g),
    ],
}


def table(parts, task, seed):
    """The columns, the target, and each function's true share."""
    rng = np.random.default_rng(seed)
    count = ROWS[task]
    covariance = CORRELATION ** abs(np.subtract.outer(range(8), range(8)))
    X = pd.DataFrame(rng.multivariate_normal(np.zeros(8), covariance, count), columns=list("abcdefgh"))
    X["k"] = np.array(["south", "east", "west", "north"])[np.digitize(X.a + rng.normal(size=count), [-1, 0, 1])]
    values = np.array([part.function(*(X[name].to_numpy() for name in part.columns)) for part in parts], float)
    signal = values.sum(axis=0)
    signal = (signal - signal.mean()) / signal.std()
    y = signal + rng.normal(0, NOISE, count)
    if task == "classes":
        y = rng.random(count) < expit(SPREAD_OF_LOG_ODDS * signal)
    return X, y, values.var(axis=1) / values.var(axis=1).sum()


def faults(parts, true_shares, terms):
    """The largest error in a share, and how many directions are wrong. A term that was not planted has the share 0."""
    by_columns = {"rest" if term.is_remainder else "".join(sorted(term.columns)): term for term in terms}
    truth = {part.columns: share for part, share in zip(parts, true_shares, strict=True)}
    stated = {name: term.share for name, term in by_columns.items()}
    error = max(abs(stated.get(name, 0) - truth.get(name, 0)) for name in {*stated, *truth})
    wrong = 0
    for part in parts:
        sentence = by_columns[part.columns].description if part.columns in by_columns else ""
        verbs = re.findall("rises|falls", sentence)
        wrong += bool(part.direction) and not (
            re.search(part.direction, sentence) and verbs == re.findall("rises|falls", part.direction)
        )
    return error, wrong


def main():
    for task in ROWS:
        results = []
        for name, parts in STRUCTURES.items():
            for seed in SEEDS:
                X, y, true_shares = table(parts, task, seed)
                model = EvolvedSVC(pos_label=True) if task == "classes" else EvolvedSVR()
                terms = model.set_params(random_state=seed, n_jobs=1).fit(X, y).terms_
                results.append(faults(parts, true_shares, terms))
                stated = ", ".join(f"{term.outline} {term.share:.0%}" for term in terms)
                print(f"{name}, {task}: off by {results[-1][0]:.1%}, {results[-1][1]} wrong; {stated}", flush=True)
        errors, wrong = np.transpose(results)
        verdict(f"{task}: the largest error in a share", errors.max(), most=0.05)
        verdict(f"{task}: wrong directions", wrong.sum(), most=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
