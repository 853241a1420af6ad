"""The syntax of ARFF and LIBSVM files."""

import io
from datetime import datetime

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from examples import documents
from kernevo import KernevoWarning
from kernevo.tables.files import source

pytestmark = pytest.mark.filterwarnings("error::kernevo.errors.KernevoWarning")


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_matches_scikit_learns_writer(read, zero_based):
    (X, y), packed = documents(50, 80), io.BytesIO()
    dump_svmlight_file(X.toarray(), y, packed, zero_based=zero_based, comment="a remark", query_id=y)
    found, labels = read(packed.getvalue())
    np.testing.assert_allclose(found.toarray(), X.toarray()[:, : found.shape[1]])
    assert (found.nnz, labels.tolist()) == (X.nnz, y.tolist())


ARFF = """% a remark
@RELATION r
@attribute 'the size' REAL
@attribute note string
@attribute y {no, 'yes, sir'}
@data
1.5, 'it\\'s, here', no % a remark
?,plain,'yes, sir'
{0 3, 1 "sparse"}
"""


def test_arff(read):
    X, y = read(ARFF)
    assert X.to_dict(as_series=False) == {"the size": [1.5, None, 3], "note": ["it's, here", "plain", "sparse"]}
    assert y.tolist() == ["no", "yes, sir", "no"]


@pytest.mark.parametrize(
    "row", ["'p q'\ta", "'p q' a % note", "'p q',a%note, it's", "p q,a", "p q\ta", "{1 a} % note", '"p q" ,\t a']
)
def test_arff_delimiters_and_comments(read, row):
    X, y = read(f"@attribute s {{'p q' '5%'}} % {{s}}\n@attribute y {{b,a}}%c\n@data\n{row}\n'5%',b\n")
    assert (X["s"].to_list(), y.tolist()) == (["p q", "5%"], ["a", "b"])


def test_arff_levels_with_a_bare_percent_sign(read):
    assert read("@attribute a real\n@attribute y {low%,high%}\n@data\n1,high% % note\n")[1].tolist() == ["high%"]


@pytest.mark.parametrize(
    ("form", "cell", "expected"),
    [
        ("yy-MM-dd", "20-02-01", datetime(2020, 2, 1)),
        ('"dd/MM/yyyy"', "01/02/2020", datetime(2020, 2, 1)),
        ("yyyyMMdd % note", "20200201", datetime(2020, 2, 1)),
        ("yyyy", "2020", datetime(2020, 1, 1)),
        ("'d MMM yyyy h:mm a'", "'1 Feb 2020 3:04 PM'", datetime(2020, 2, 1, 15, 4)),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "2020-02-01T03:04:05.250+0100", datetime(2020, 2, 1, 2, 4, 5, 250_000)),
        ("HH:mm", "10:30", datetime(1970, 1, 1, 10, 30)),
        ("", "2020-02-01T03:04:05", datetime(2020, 2, 1, 3, 4, 5)),
    ],
)
def test_arff_dates_follow_their_format(read, form, cell, expected):
    X, _ = read(f"@attribute d date {form}\n@attribute y real\n@data\n{cell},1\n?,2\n")
    assert X["d"].to_list() == [expected, None]


def test_an_undeclared_arff_level_is_kept_with_a_warning(read, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 1)
    with pytest.warns(KernevoWarning, match="line 44: 'y' does not declare 'c'"):
        _, y = read("@attribute a real\n@attribute y {a,b}\n@data\n" + "1,a\n2,b\n" * 20 + "3,c\n")
    assert y.tolist() == ["a", "b"] * 20 + ["c"]
