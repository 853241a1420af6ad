"""Whether the default search finds a structure that was planted, and claims none in pure noise.

python benchmarks/planted.py DATA

A table has nine uniform columns and a category. Its target is a sum of functions, each of a group of columns. The
structure is found if each group lies within one term, and no term of any weight joins two groups or takes an idle
column. Lines may share a term.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import cos, exp, sin

from kernevo import EvolvedSVC, EvolvedSVR
from protocol import load
from timing import verdict

ROWS = 700
SEEDS = (0, 1, 2)
NOISE = 0.25  # of the signal's standard deviation
LEAST_SHARE = 0.02
NOISE_TABLES = 10


class Part(NamedTuple):
    """A function of the named columns. Each name is a letter, and `k` is the category."""

    columns: str
    function: Callable
    is_line: bool = False


def line(column, slope):
    return Part(column, lambda x: slope * x, is_line=True)


STRUCTURES = {
    "a wave and a product": [Part("c", lambda c: cos(6 * c)), Part("ah", lambda a, h: 2 * a * h)],
    "a step and a bump": [
        Part("f", lambda f: f > 0.3),
        Part("bd", lambda b, d: 2 * exp(-4 * ((b - 0.2) ** 2 + d**2))),
    ],
    "two products": [Part("ab", lambda a, b: a * b), Part("gi", lambda g, i: g * abs(i))],
    "a curve in one level": [Part("ek", lambda e, k: 2 * sin(4 * e) * (k == "west")), line("a", 1)],
    "three curves": [Part("b", lambda b: 2 * b**2), Part("e", lambda e: sin(5 * e)), Part("h", lambda h: exp(h))],
    "two lines and a ripple": [line("a", 1), line("d", -0.8), Part("fg", lambda f, g: sin(3 * (f + g)))],
    "a product of three": [Part("bei", lambda b, e, i: 4 * b * e * i), Part("c", lambda c: np.tanh(4 * c))],
    "a corner and a wave": [Part("dh", lambda d, h: 1.5 * ((d > 0) & (h < 0.2))), Part("i", lambda i: sin(8 * i))],
    "levels, a kink and a ratio": [
        Part("k", lambda k: (k == "north") - 0.5 * (k == "east")),
        Part("g", lambda g: 2 * np.maximum(g, 0)),
        Part("cf", lambda c, f: c / (1.4 + f)),
    ],
    "a swelling wave and a staircase": [
        Part("ai", lambda a, i: (1 + a) * sin(4 * i)),
        Part("d", lambda d: np.floor(2 * d) / 2),
    ],
    "slopes by level and a cone": [
        Part("bk", lambda b, k: b * np.where(k == "south", -1.5, 0.7)),
        Part("eh", lambda e, h: 2 * np.hypot(e, h)),
    ],
    "a maximum, a wave and a line": [
        Part("cg", lambda c, g: 1.5 * np.maximum(c, g)),
        Part("f", lambda f: 0.7 * cos(7 * f)),
        line("h", 0.8),
    ],
}


def columns(rng):
    X = pd.DataFrame(rng.uniform(-1, 1, (ROWS, 9)), columns=list("abcdefghi"))
    X["k"] = rng.choice(["north", "east", "south", "west"], ROWS)
    return X


def table(parts, seed):
    rng = np.random.default_rng(seed)
    X = columns(rng)
    signal = sum(part.function(*(X[name].to_numpy() for name in part.columns)) for part in parts)
    return X, signal + rng.normal(0, NOISE * signal.std(), ROWS)


def is_found(parts, terms):
    has_each = all(any(set(part.columns) <= set(term.columns) for term in terms) for part in parts)
    lines = {part.columns for part in parts if part.is_line}
    groups = [lines, *(set(part.columns) for part in parts)]
    weighty = [set(term.columns) for term in terms if term.share > LEAST_SHARE]
    return has_each and all(any(names <= group for group in groups) for names in weighty)


def planted():
    found = 0
    for name, parts in STRUCTURES.items():
        for seed in SEEDS:
            model = EvolvedSVR(random_state=seed).fit(*table(parts, seed))
            outcome = is_found(parts, model.terms_)
            found += outcome
            terms = " + ".join("".join(sorted(term.columns)) for term in model.terms_)
            print(f"{name}: {'found' if outcome else 'missed'}, with {terms}", flush=True)
    verdict(f"planted structures found, of {len(STRUCTURES)}", found / len(SEEDS), least=10)


def pure_noise():
    claims = 0
    for seed in range(NOISE_TABLES):
        rng = np.random.default_rng(seed)
        X = columns(rng)
        y = rng.standard_t(3, ROWS) if seed % 2 else rng.normal(size=ROWS)
        claims += bool(EvolvedSVR(random_state=seed).fit(X, y).terms_)
        claims += bool(EvolvedSVC(random_state=seed).fit(X, y > 0.5).terms_)
    verdict(f"fits to pure noise that claim a term, of {2 * NOISE_TABLES}", claims, most=0)


def california(data):
    X, y = load(data / "regression" / "california-5k.csv.gz")
    found = 0
    for seed in SEEDS:
        model = EvolvedSVR(random_state=seed).fit(X, y)
        found += any(set(term.columns) == {"longitude", "latitude"} for term in model.terms_)
        print(f"california-5k: {model.kernel_}", flush=True)
    verdict("seeds on which longitude and latitude have a term of their own", found, least=len(SEEDS))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    planted()
    pure_noise()
    california(Path(sys.argv[1]))
