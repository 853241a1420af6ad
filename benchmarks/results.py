"""Results on disk: the tables that the manual links to, and fits that each have a process of their own."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent / "results"


def save_table(name, rows):
    FOLDER.mkdir(exist_ok=True)
    pd.DataFrame(rows).to_csv(FOLDER / f"{name}.csv", index=False, float_format="%.5g")


def in_own_process(script, saved, arguments, reuse, env=None):
    """What the script saves when it is run with these arguments. So each fit has its own peak memory."""
    if not (reuse and saved.exists()):
        subprocess.run([sys.executable, script, *map(str, arguments)], check=True, env=env)
    return json.loads(saved.read_text())
