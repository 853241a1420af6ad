"""Tables with more columns than rows, beside the last release: five splits, each with a third of the rows held out.

python benchmarks/wide.py DATA
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from kernevo import EvolvedSVC, EvolvedSVR
from protocol import load, losses
from release import run_with_release
from timing import geometric_mean, verdict

IS_CLASSIFICATION = {"colon": True, "khan-srbct": True, "meats": False}
RELEASED = Path(".cache/wide-release.json")


def mean_loss(path, classify):
    X, y = load(path)
    each = []
    for seed in range(5):
        split = train_test_split(X, y, test_size=1 / 3, stratify=y if classify else None, random_state=seed)
        X_train, X_test, y_train, y_test = split
        model = (EvolvedSVC if classify else EvolvedSVR)(random_state=seed, n_jobs=1).fit(X_train, y_train)
        each.append(losses(model, X_test, y_test, classify)["log_loss" if classify else "rmse"])
    return float(np.mean(each))


def main(data, record=None):
    folder = Path(data) / "wide"
    own = {name: mean_loss(folder / f"{name}.csv.gz", classify) for name, classify in IS_CLASSIFICATION.items()}
    if record:
        Path(record).write_text(json.dumps(own))
        return
    if not RELEASED.exists():
        run_with_release(__file__, data, RELEASED)
    released = json.loads(RELEASED.read_text())
    for name, loss in own.items():
        print(f"{name}: {loss:.3g}, and {released[name]:.3g} in the release")
    verdict("wide tables, over the release", geometric_mean([own[name] / released[name] for name in own]), most=1.01)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
