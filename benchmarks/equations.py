"""Errors on Feynman's equations and on measured laws, beside the release, blind search and a symbolic regressor.

python benchmarks/equations.py DATA_FOLDER [--sets feynman,laws] [--entrants auto,release,random,operon] [--every 3]

Each result is kept under --cache. kernevo's own are reused only with --reuse. The symbolic regressor needs pyoperon,
and is given ten times as long as `auto` took.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from protocol import load, preprocessor
from quality import evolved
from release import run_with_release
from results import save_table
from timing import geometric_mean

ENTRANTS = "auto,release,random,operon"
#: For a set and a peer: the most that the mean error of `auto` may be, over the peer's.
TARGETS = {("feynman", "release"): 0.35, ("feynman", "random"): 0.75, ("laws", "release"): 0.85}
FUNCTIONS = {name: getattr(np, name) for name in ("exp", "sqrt", "sin", "cos", "log", "abs", "pi")} | {"ln": np.log}
TRAINING_ROWS = 300
TEST_ROWS = 1_000
NOISE = 0.05
LEAST_ERROR = 0.0005  # a constant that is exact by luck must not decide a geometric mean
MOST_ROWS_OF_A_LAW = 1_000
TIMES_AS_LONG = 10


class Problem(NamedTuple):
    name: str
    seed: int
    X: pd.DataFrame
    X_test: pd.DataFrame
    y: np.ndarray
    y_test: np.ndarray
    truth: str = ""

    def error(self, predicted):
        if self.truth:
            return max(float(np.sqrt(np.mean((predicted - self.y_test) ** 2)) / self.y_test.std()), LEAST_ERROR)
        return float(np.mean(np.abs(predicted - self.y_test)))


def evaluated(equation, X):
    return eval(equation, {"__builtins__": {}}, FUNCTIONS | {name: X[name].to_numpy() for name in X})


def feynman(data, seed):
    for index, row in pd.read_csv(data / "feynman.tsv", sep="\t").iterrows():
        rng = np.random.default_rng([seed, index])
        names = [*row["variables"].split(","), "idle1", "idle2"]
        ranges = [map(float, each.split(":")) for each in [*row["ranges"].split(","), "1:5", "1:5"]]
        count = TRAINING_ROWS + TEST_ROWS
        X = pd.DataFrame({name: rng.uniform(*ends, count) for name, ends in zip(names, ranges, strict=True)})
        y = evaluated(row["formula"], X)
        noisy = y[:TRAINING_ROWS] * (1 + NOISE * rng.standard_normal(TRAINING_ROWS))
        yield [
            Problem(row["name"], seed, X[:TRAINING_ROWS], X[TRAINING_ROWS:], noisy, y[TRAINING_ROWS:], row["formula"])
        ]


def laws(data, seed):
    for path in sorted((data / "laws").glob("*.gz")):
        splits = [train_test_split(*load(path), test_size=1 / 3, random_state=seed + step) for step in range(3)]
        yield [
            Problem(
                path.name.split(".")[0], seed + step, X[:MOST_ROWS_OF_A_LAW], X_test, y[:MOST_ROWS_OF_A_LAW], y_test
            )
            for step, (X, X_test, y, y_test) in enumerate(splits)
        ]


def exponents_of(equation, X):
    """Each column's, if the equation is a pure power law. Otherwise None."""
    with np.errstate(all="ignore"):
        logs = np.log(np.abs(evaluated(equation, X) * np.ones(len(X))))
    if not np.isfinite(logs).all():
        return None
    design = np.column_stack([np.log(X), np.ones(len(X))])
    coefficients = np.linalg.lstsq(design, logs, rcond=None)[0]
    return coefficients[:-1].round(6) if np.allclose(design @ coefficients, logs, atol=1e-9) else None


def operon(problem, seconds):
    from pyoperon.sklearn import SymbolicRegressor

    prepare = preprocessor(problem.X).set_params(numbers="passthrough").fit(problem.X)
    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,constant,variable,log,exp,sqrt,square,sin,cos",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        generations=1_000_000,
        max_evaluations=10**12,
        max_time=int(np.ceil(seconds)),
        n_threads=1,
        random_state=problem.seed,
    )
    start = time.perf_counter()
    model.fit(prepare.transform(problem.X), problem.y)
    seconds = time.perf_counter() - start
    count = len(problem.y)
    best = min(  # by BIC. Operon's own takes the noise to have the variance 1
        model.pareto_front_,
        key=lambda each: count * np.log(each["mean_squared_error"]) + each["length"] * np.log(count),
    )
    predicted = model.evaluate_model(best["tree"], prepare.transform(problem.X_test))
    return {"error": problem.error(np.where(np.isfinite(predicted), predicted, problem.y.mean())), "seconds": seconds}


def measure(entrant, problem, cache, reuse):
    if entrant == "release":
        return measure("auto", problem, cache / "release", reuse=True)
    record = cache / entrant / f"{problem.name}-{problem.seed}.json"
    if record.exists() and (reuse or entrant == "operon"):
        return json.loads(record.read_text())
    if entrant == "operon":
        result = operon(problem, TIMES_AS_LONG * measure("auto", problem, cache, reuse=True)["seconds"])
    else:
        settings = {}
        if entrant == "random":
            settings = {"method": "random", "max_evaluations": measure("auto", problem, cache, True)["evaluations"]}
        model, seconds = evolved(problem.X, problem.y, False, problem.seed, **settings)
        result = {
            "error": problem.error(model.predict(problem.X_test)),
            "seconds": seconds,
            "evaluations": len(model.history_),
            "kernel": str(model.kernel_),
            "equation": getattr(model, "equation_", None),
        }
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps(result))
    return result


def is_recovered(problem, equation):
    """None unless the truth is a pure power law. Else whether the equation has its exponents, and no others."""
    truth = exponents_of(problem.truth, problem.X_test) if problem.truth else None
    if truth is None:
        return None
    return bool(equation) and np.array_equal(exponents_of(equation, problem.X_test), truth)


def summarise(name, table, entrants):
    errors = table.pivot(index="table", columns="entrant", values="error")
    seconds = table.pivot(index="table", columns="entrant", values="seconds")
    print(f"\n{name}: mean error of {entrants[0]} {geometric_mean(errors[entrants[0]]):.4g}")
    for peer in entrants[1:]:
        ratios = errors[entrants[0]] / errors[peer]
        print(
            f"over {peer}: {geometric_mean(ratios):.3f} (target {TARGETS.get((name, peer), 'none')}), worst "
            f"{ratios.max():.2f}, won {(ratios < 1).sum()} of {len(ratios)}, "
            f"time {geometric_mean(seconds[entrants[0]] / seconds[peer]):.2f}"
        )
    recovered = table.loc[table["entrant"] == entrants[0], "recovered"].dropna()
    if len(recovered):
        print(f"pure power laws with exact exponents: {int(recovered.sum())} of {len(recovered)} (target 9 in 10)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default="feynman,laws")
    parser.add_argument("--entrants", default=ENTRANTS)
    parser.add_argument("--every", type=int, default=1, help="use every n-th table")
    parser.add_argument("--start", type=int, default=0, help="the first table to use")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, default=Path(".cache/equations"))
    parser.add_argument("--reuse", action="store_true")
    options = parser.parse_args()
    entrants = options.entrants.split(",")
    warnings.simplefilter("ignore")
    if "release" in entrants:
        same = [f"--{name}={getattr(options, name)}" for name in ("sets", "every", "start", "seed")]
        cache = f"--cache={options.cache / 'release'}"
        run_with_release(__file__, options.data, *same, cache, "--entrants=auto", "--reuse")
    (first,) = next(feynman(options.data, 0))
    evolved(first.X, first.y, False, 0, max_evaluations=60)  # compiles
    tables = []
    for name in options.sets.split(","):
        rows = []
        problems_of_each = list({"feynman": feynman, "laws": laws}[name](options.data, options.seed))
        for problems in problems_of_each[options.start :: options.every]:
            for entrant in entrants:
                runs = [measure(entrant, problem, options.cache, options.reuse) for problem in problems]
                equation = runs[0].get("equation")
                means = {key: np.mean([run[key] for run in runs]) for key in ("error", "seconds")}
                recovered = is_recovered(problems[0], equation)
                rows.append(
                    {
                        "table": problems[0].name,
                        "entrant": entrant,
                        **means,
                        "recovered": recovered,
                        "equation": equation,
                    }
                )
            own = rows[-len(entrants) :]
            errors = " / ".join(f"{row['error']:.3g}" for row in own)
            print(f"| {problems[0].name} | {errors} | {own[0]['seconds']:.1f} s | {own[0]['equation']} |", flush=True)
        tables.append(pd.DataFrame(rows))
        summarise(name, tables[-1], entrants)
    if options.every == 1 and options.entrants == ENTRANTS and len(tables) == 2:
        save_table("equations", pd.concat(tables).drop(columns=["seconds", "recovered"]))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
