"""The report, in a real browser."""

import html
import os
import pickle
import shutil

import numpy as np
import pytest

from examples import TASKS, customers, documents, estimator
from kernevo import compare
from kernevo.report.page import Report

pytestmark = pytest.mark.xdist_group("browser")

PHONE_WIDTH = 380
AGE = '<script>alert("x")</script> $a^2$ & 年齢'
PLAN = "_план {{ 7 * 7 }}"
LABELS = np.array(["<b>$5</b>", "_نعم $x$", r"\frac{1} &amp;"])
ACTIONS = {"binary": "0.5 (the model’s)", "multiclass": "a shortlist of classes", "regression": "90% range held"}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with playwright.sync_playwright() as driver:
        try:
            launched = driver.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        except playwright.Error:
            if os.environ.get("KERNEVO_NEEDS_BROWSER"):
                raise
            pytest.skip("Chromium is not installed")
        yield launched


def opened(browser, path):
    """Opens a page at a phone's width, and checks that it fits, raises no fault and fetches nothing."""
    page = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 800})
    faults = []
    requested = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: requested.append(request.url))
    page.goto(path.as_uri(), wait_until="networkidle")
    assert faults == []
    assert set(requested) <= {path.as_uri()}
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
    assert page.locator("math").first.bounding_box()["width"] > 20
    assert path.stat().st_size < 2**20
    return page


def awkward(task, seed):
    """The customers, with markup in their column names, levels and labels."""
    X, y = customers(task=task, seed=seed)
    X = X.assign(plan=X.plan.replace("plus", "<i>$9$</i>")).rename(columns={"age": AGE, "plan": PLAN})
    if task == "regression":
        return X, y
    _, codes = np.unique(y, return_inverse=True)
    return X, LABELS[codes]


@pytest.mark.parametrize("task", TASKS)
def test_a_models_page(browser, task, tmp_path):
    X, y = awkward(task, seed=0)
    X_test, y_test = awkward(task, seed=1)
    model = estimator(task).fit(X, y)
    model.report(tmp_path / "report.html", X_test, y_test)
    page = opened(browser, tmp_path / "report.html")
    assert page.locator("#columns #terms svg").count() >= sum(not term.is_remainder for term in model.terms_) > 0
    assert page.locator("svg").count() >= 8
    assert all(chart.bounding_box()["height"] > 150 for chart in page.locator("svg").all())
    text = page.text_content("body")
    verdict = page.inner_text("#verdict")
    assert all(
        typed in text for typed in (AGE, PLAN, "<i>$9$</i>", str(model.kernel_), *getattr(model, "classes_", ()))
    )
    assert all(words in verdict for words in ("Gradient boosting", "Tuned RBF", "Linear model", "It beats "))
    sections = page.locator("section").evaluate_all("sections => sections.map(section => section.id)")
    assert sections[:3] == ["verdict", "columns", "actions"]
    assert sections[4:] == ["kernel", "search", "record"]
    assert page.locator("#columns .whisker").count() >= 2
    assert ACTIONS[task] in page.inner_text("#actions")
    if task != "regression":
        assert f"{model.score(X_test, y_test):.2%}" in verdict
    assert page.locator("script").count() == 0
    assert not any(f"{income:.2f}" in text for income in X.income.dropna())


def test_a_notebook_shows_the_page_and_keeps_its_own_styles(browser):
    style = "<style>h1 { color: rgb(255, 0, 0) }</style>"
    report = Report(f"{style}<h1 title='a'>{html.escape(AGE)} \"</iframe> \ud800</h1>")
    page = browser.new_page()
    page.set_content(f"<h1>Notebook</h1>{report._repr_html_()}")
    assert page.frame_locator("iframe").locator("h1").inner_text() == f'{AGE} " ?'
    assert page.inner_text("body").strip() == "Notebook"
    assert page.locator("h1").evaluate("heading => getComputedStyle(heading).color") == "rgb(0, 0, 0)"
    assert len(repr(report)) < 80


def test_a_comparisons_page(browser, tmp_path):
    compare(*customers(), {"<u>tuned</u>": "grid", "majority": "majority"}).report(tmp_path / "report.html")
    assert "<u>tuned</u> came first" in opened(browser, tmp_path / "report.html").inner_text("#verdict")


@pytest.mark.parametrize("method", ["gp", "gk", "ga"])
@pytest.mark.filterwarnings("ignore:As in its paper, this method learns from a balanced sample")
def test_without_test_rows_no_score_is_claimed(browser, method, tmp_path):
    model = estimator(method=method).fit(*customers())
    pickle.loads(pickle.dumps(model)).report(tmp_path / "report.html")
    assert "no test score" in opened(browser, tmp_path / "report.html").inner_text("#verdict")


def test_sparse_rows(tmp_path):
    X, y = documents()
    estimator().fit(X[:150], y[:150]).report(tmp_path / "report.html", X[150:], y[150:])
    page = (tmp_path / "report.html").read_text()
    assert "3,000 unnamed columns" in page
    assert "Gradient boosting is left out: it needs dense rows" in page
