"""Both papers at full size, through the command line.

python benchmarks/papers.py DATA_FOLDER [targets] [first] [second]
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import verdict

SETS = {"a1a": 0.82, "a2a": 0.82, "w1a": 0.972, "w2a": 0.972}


def kernevo(*arguments):
    command = [sys.executable, "-m", "kernevo", *map(str, arguments), "--json", "--quiet"]
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def pair(data, name):
    return data / "paper" / f"{name}.gz", "--test", data / "paper" / f"{name}.t.gz"


def bank(data):
    return data / "marketing" / "bank-full.csv.gz", "--target", "y", "--drop", "duration"


def targets(data):
    for name, least in SETS.items():
        gp, gk = (kernevo("fit", *pair(data, name), "--method", method) for method in ("gp", "gk"))
        print(f"{name}: gp {gp['seconds']:.1f} s; gk {gk['seconds']:.1f} s, accuracy {gk['test']['accuracy']:.4f}")
        verdict(f"gp on {name}, accuracy", gp["test"]["accuracy"], least=least)
        verdict(f"gp on {name}, ROC AUC", gp["test"]["roc_auc"], least=0.8)
    ga = kernevo("fit", *bank(data), "--method", "ga")
    print(f"ga: {ga['evaluations']} candidates in {ga['seconds']:.1f} s")
    verdict("ga on bank-full, G-mean", ga["test"]["g_mean"], least=0.7)
    verdict("The largest peak, GiB", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20, most=2)


def first(data):
    """The first paper's table: mean and range over five seeds."""
    methods = "gp,gk,poly,rbf,sigmoid,majority"
    print(f"| Data | {' | '.join(methods.split(','))} |")
    for name in SETS:
        cells = []
        for result in kernevo("compare", *pair(data, name), "--methods", methods, "--repeats", 5)["methods"].values():
            each = [100 * run["test"]["accuracy"] for run in result["repeats"]]
            spread = f" ({min(each):.2f} to {max(each):.2f})" if max(each) - min(each) > 0.005 else ""
            cells.append(f"{100 * result['test']['accuracy']:.2f}{spread}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def second(data):
    comparison = kernevo("compare", *bank(data), "--methods", "ga,radial-grid,poly-grid,auto", "--metric", "g_mean")
    for name, result in comparison["methods"].items():
        mean = result.get("grid_mean", {}).get("score")
        print(f"{name}: G-mean {result['test']['g_mean']:.3f}, grid mean {mean}, {result['seconds']:.0f} s")
    print(comparison["verdict"])
    table = kernevo("fit", *bank(data), "--method", "ga", "--generation-table")["generation_table"]
    print(table["rows"][0], table["rows"][-1], table["anova"]["test"], sep="\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, first, second)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](Path(sys.argv[1]).resolve())
