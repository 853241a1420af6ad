"""The manual's examples run. A command with a $VARIABLE needs outside data or a cluster, and is only parsed."""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import kernevo
from examples import customers
from kernevo.cli.options import parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
@pytest.mark.usefixtures("own_kernel_names")
@pytest.mark.filterwarnings("ignore:Left out 'id'", "ignore:As in its paper, this method learns from a balanced sample")
@pytest.mark.filterwarnings("ignore:The target follows 'month'", "ignore:Each 'store' is a series")
def test_examples(page, cli):
    for name, seed in (("customers.csv", 0), ("new.csv", 1)):
        X, y = customers(150, seed=seed)
        X.assign(id=np.arange(150), churn=y).to_csv(name, index=False)
    names = {"__name__": __name__}
    for language, text in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("kernevo "):
                arguments = shlex.split(line, comments=True)[1:]
                assert parser().parse_args(arguments) if "$" in line else cli(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_flag_is_described():
    commands = parser()._subparsers._group_actions[0].choices.values()
    flags = {action.option_strings[0] for own in commands for action in own._actions[1:] if action.option_strings}
    text = (ROOT / "docs" / "command-line.md").read_text()
    assert {flag for flag in flags if not re.search(rf"{flag}\b(?!-)", text)} == set()


@pytest.mark.parametrize(
    "name", ["EvolvedSVC", "EvolvedSVR", "KernelSVC", "KernelSVR", "compare", "cross_val_decision", "read_table"]
)
def test_help_describes_every_parameter(name):
    public = getattr(kernevo, name)
    section = inspect.getdoc(public).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    described = {word for line in re.findall(r"^\S[^:\n]*", section, re.MULTILINE) for word in re.findall(r"\w+", line)}
    assert described == set(inspect.signature(public).parameters)
