"""Running a benchmark with the last release's source, so that it can be a peer."""

import os
import subprocess
import sys
from pathlib import Path

COMMIT = "1ee8740"
FOLDER = Path(".cache/release").absolute()


def release_environment():
    """That of a process in which `kernevo` is the release."""
    if not (FOLDER / "src").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", COMMIT, "src"], check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", FOLDER], input=archive, check=True)
    return os.environ | {"PYTHONPATH": str(FOLDER / "src")}


def run_with_release(script, *arguments):
    command = [sys.executable, script, *arguments]
    subprocess.run(command, env=release_environment(), check=True, stdout=subprocess.DEVNULL)
