"""How much of each default formula is in short terms, how often those recur, and whether they suffice.

python benchmarks/readable.py DATA_FOLDER [--every 3] [--show]

The tables and splits are those of quality.py, with seed 0. A term is short if it reads at most three columns.
The formula alone and the explainable boosting machine come from that script's cache, where it has them.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import quality
from protocol import load, split
from quality import evolved, tables
from results import save_table
from timing import geometric_mean, verdict

READABLE = 0.7


def short_terms(model):
    return [term for term in model.terms_ if len(term.columns) <= 3 and not term.is_remainder]


def outputs(model, X, classify):
    """Predictions, or logits about their mean in each row."""
    if not classify:
        return model.predict(X)[:, None]
    logits = model.decision_function(X)
    return logits[:, None] if logits.ndim == 1 else logits - logits.mean(axis=1, keepdims=True)


def measure(path, is_shown):
    classify = path.parent.name == "classification"
    X, X_test, y, _ = split(path, 0)
    model, other = (evolved(X, y, classify, seed)[0] for seed in (0, 1))
    terms = short_terms(model)
    again = {frozenset(term.columns) for term in short_terms(other)}
    sufficient = rescaled = 0.0
    if terms:
        settings = {} if classify else {"target_transform": model.target_transform_}
        alone, _ = evolved(X, y, classify, 0, kernel=" + ".join(str(term.kernel) for term in terms), **settings)
        whole, own = (outputs(each, X_test, classify) for each in (model, alone))
        sufficient = 1 - np.square(own - whole).sum() / np.square(whole - whole.mean(axis=0)).sum()
        rescaled = np.corrcoef(*((each - each.mean(axis=0)).ravel() for each in (whole, own)))[0, 1] ** 2
    for term in model.terms_ if is_shown else ():
        print(f"    {term.share:4.0%}  {term.description}")
    return {
        "table": path.name.split(".")[0],
        "has_classes": classify,
        "named_terms": sum(not term.is_remainder for term in model.terms_),
        "short": sum(term.share for term in terms),
        "recurring": sum(term.share for term in terms if frozenset(term.columns) in again),
        "sufficient": sufficient,
        "sufficient_if_rescaled": rescaled,
    }


def beside_boosting(paths):
    """On the tables with two classes or a number, since the peer has no pairs for more classes."""
    ratios = []
    for path in paths:
        if path.parent.name == "regression" or len(set(load(path)[1])) == 2:
            own, peer = (quality.measure(entrant, path, 0, quality.CACHE, reuse=True) for entrant in ("single", "ebm"))
            loss = "rmse" if "rmse" in own else "log_loss"
            ratios.append((own[loss] / peer[loss], own["seconds"] / peer["seconds"]))
    losses, seconds = np.transpose(ratios)
    print(f"The formula alone beats the explainable boosting machine on {(losses < 1).sum()} of {len(losses)} tables")
    verdict("Its loss over that peer's", geometric_mean(losses), most=1)
    verdict("Its time over that peer's", geometric_mean(seconds), most=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every n-th set")
    parser.add_argument("--show", action="store_true", help="print each formula's sentences")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for path in tables(options.data)[:: options.every]:
        rows.append(measure(path, options.show))
        figures = ", ".join(f"{name} {rows[-1][name]:.0%}" for name in ("short", "recurring", "sufficient"))
        print(f"{rows[-1]['table']}: {figures}", flush=True)
    results = pd.DataFrame(rows)
    is_readable = results["short"] >= READABLE
    verdict("Share of the tables that are readable", is_readable.mean(), least=0.75)
    verdict("The same, of those with classes", is_readable[results["has_classes"]].mean(), least=0.75)
    verdict("Median recurring", results["recurring"].median(), least=0.7)
    verdict("Median sufficient", results["sufficient"].median(), least=0.85)
    verdict("The same, as a squared correlation", results["sufficient_if_rescaled"].median(), least=0.85)
    verdict("Most named terms", results["named_terms"].max(), most=12)
    if options.every == 1:
        save_table("readable", rows)
    beside_boosting(tables(options.data)[:: options.every])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
