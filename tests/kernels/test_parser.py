import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernevo import InputError, limits, parse_kernel

EXAMPLES = [
    "rbf(gamma=0.05)",
    "0.7 * laplace(gamma=0.3) + 0.3 * linear() * rbf(gamma=0.01)",
    "poly(gamma=0.1, coef0=1, degree=2) ** 2 + imq(b=1.5) * anova(gamma=0.5, degree=2)",
    "GN(x, z, gamma=0.02) + SP(z, x * (z + x))",
    "laplace(gamma=0.3, p=2, view=rank, metric=weights)",
    "-rbf() / (2 - -tanimoto()) ** -1.5 - (linear() - 1e-7)",
]


@pytest.mark.parametrize("text", EXAMPLES)
def test_printing_parses_back(text):
    kernel = parse_kernel(text)
    assert parse_kernel(str(kernel)) == kernel == pickle.loads(pickle.dumps(kernel))
    assert parse_kernel(str(kernel)).canonical == kernel.canonical


def test_python_arithmetic_is_the_formula_language():
    a, b = parse_kernel("rbf()"), parse_kernel("linear()")
    assert np.float64(0.5) * a + (b + 1) ** 2 == parse_kernel("0.5 * rbf(gamma=1) + (linear() + 1) ** 2")


def test_canonical_form_ignores_order_and_nothing_else():
    def key(text):
        return parse_kernel(text).canonical

    assert key("rbf() + linear() * imq()") == key("imq() * linear() + rbf()")
    assert key("SP(z, x)") == key("linear()")
    assert key("rbf(gamma=1)") != key("rbf(gamma=1.0000001)") != key("rbf(gamma=1, view=rank)")
    assert key("SP(x, x)") != key("SP(z, z)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rbf(gamma=0.1", "character 14"),
        ("rfb()", "Unknown name 'rfb'"),
        ("rbf(sigma=1)", "no parameter 'sigma'"),
        ("rbf(gamma=-1)", "negative"),
        ("rbf() ^ 2", r"written \*\*"),
        ("x + z", "vector"),
        ("", "the end"),
        ("__import__('os').getcwd()", "Unknown name"),
        ("(" * 5000 + "1" + ")" * 5000, "deeper than the limit"),
        ("1 + (" * 200 + "1" + ")" * 200, "deeper than the limit"),
        (" " * (limits.FORMULA_LENGTH + 1), "the limit is"),
        ("rbf() ** 1e9", "exponent"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_kernel(text)


@given(st.sampled_from(EXAMPLES), st.integers(0, 80), st.integers(0, 6), st.text("xz()*+-/,=.e019 rbfé\0", max_size=5))
def test_a_damaged_formula_is_a_kernel_or_a_clear_refusal(text, start, length, patch):
    try:
        kernel = parse_kernel(text[:start] + patch + text[start + length :])
    except InputError as problem:
        assert "character" in str(problem)  # noqa: PT017
    else:
        assert parse_kernel(str(kernel)) == kernel
        assert kernel.fit(np.eye(3), [0, 1, 1])(np.eye(3)).shape == (3, 3)
