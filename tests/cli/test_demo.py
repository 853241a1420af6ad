"""kernevo demo, against what it says that it planted."""

import re

import pytest

PLANTED = "linear(size) + matern(longitude, latitude) + rbf(age) + rbf(condition)"


def test_the_planted_formula_gives_the_planted_shares_and_slope(cli):
    result = cli("demo", "--kernel", PLANTED, "--C", 3, "--target-transform", "none")
    assert "simulated" in result.err
    assert re.search(r"simulated rent rises steadily, by about (8\.[89]|9|9\.[12]) for each unit", result.out)
    table = result.out[result.out.index("Planted in the simulation") :]
    rows = re.findall(r"(\d+)%  (\w+\(.*\)) +(\d+)%", table)
    assert [outline for _, outline, _ in rows] == PLANTED.split(" + ")
    assert all(abs(int(planted) - int(found)) <= 3 for planted, _, found in rows)
    assert re.search(r"Nothing in floor, photos and door +no term", table)


def test_json_is_one_object(cli):
    result = cli("demo", "--method", "grid", "--evaluations", 2, "--json").json
    assert (result["task"], result["target"], result["model"]) == ("regression", "simulated rent", None)


@pytest.mark.parametrize(
    "flags", [("--metric", "g_mean"), ("--positive", "benign"), ("--class-weight", "malignant=5,benign=1")]
)
def test_a_flag_for_classes_gets_a_table_of_classes(cli, flags):
    result = cli("demo", "--evaluations", 2, *flags, "--json")
    assert result.json["test"]["accuracy"] > 0.9
    assert "breast cancer" in result.err


def test_it_opens_with_keplers_law(cli):
    assert re.match(
        r"Equation period = 36\d\.\d+ \* axis\*\*1\.5 / star_mass\*\*0\.5", cli("demo", "--evaluations", 2).out
    )
