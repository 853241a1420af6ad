"""The Mercer test: is a Gram matrix finite, symmetric and positive semi-definite (PSD)?"""

from typing import Literal, TypeAlias

import numpy as np

from kernevo.kernels.expression import Expression, polynomial

Fault: TypeAlias = Literal["non_finite", "asymmetric", "indefinite"]

_STRIP_ROWS = 128  # so that the transposed reads stay in cache
#: How far from symmetric a matrix may be, as a share of its largest entry. The key is the bytes of an entry.
_ASYMMETRY = {4: 1e-4, 8: 1e-6}
#: Rounding each entry by a relative ε moves an eigenvalue by up to n·ε of the largest entry.
_JITTER = 2e-5
_JITTER_A_ROW = 2e-7


def is_psd_by_construction(node: Expression) -> bool:
    """True where the closure rules of kernels prove it for any data. False proves nothing."""
    if node.op == "constant":
        return node.value >= 0
    if node.op == "sum":
        powers = polynomial(node.args[0])
        return powers is not None and all(a == b and weight > 0 for (a, b), weight in powers.items())
    if node.op == "exp" and _is_negative_distance(node.args[0]):
        return True
    if node.op in ("add", "multiply", "exp") or (node.op == "power" and node.value >= 0 and node.value.is_integer()):
        return all(map(is_psd_by_construction, node.args))
    return node.op in ("dot", "decay")


def _is_negative_distance(node: Expression) -> bool:
    if node.op != "multiply" or len(node.args) != 2:
        return False
    weight, distance = node.args
    return (
        weight.op == "constant" and weight.value <= 0 and distance.op in ("squared", "manhattan", "cycle", "mismatch")
    )


def mercer_fault(gram: np.ndarray) -> Fault | None:
    """What is wrong with a square matrix, to a relative tolerance that suits its precision. It is overwritten.

    A fault in any principal submatrix is a fault of the whole, so callers try a few rows first.
    """
    from scipy.linalg import get_lapack_funcs

    largest = max(gram.max(), -gram.min())
    if not np.isfinite(largest):
        return "non_finite"
    if largest == 0:
        return None
    gram /= largest
    for start in range(0, len(gram), _STRIP_ROWS):
        strip = slice(start, start + _STRIP_ROWS)
        if np.abs(gram[strip, start:] - gram[start:, strip].T).max() > _ASYMMETRY[gram.itemsize]:
            return "asymmetric"
    gram[np.diag_indices_from(gram)] += _JITTER + _JITTER_A_ROW * len(gram)
    (cholesky,) = get_lapack_funcs(("potrf",), (gram,))
    _, has_failed = cholesky(gram.T, lower=True, clean=False, overwrite_a=True)
    return "indefinite" if has_failed else None
