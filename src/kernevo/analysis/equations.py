"""`equation_`: the closed form of a formula, if it has one."""

import math

import numpy as np

from kernevo.analysis.terms.term import Term, terms_in
from kernevo.data.features import numbered_name
from kernevo.kernels.atoms import Linear
from kernevo.kernels.derived import Derived, Operand, product_of, python_text, values_of, weighted_sum
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import factors_of
from kernevo.kernels.remainder import MOST_NAMED_TERMS
from kernevo.model.fitted import Model, once_a_model
from kernevo.model.heads import ValueHead
from kernevo.model.summaries import Equation
from kernevo.model.transforms import Transform

_EXACT = 1e-6  # of the values' deviation
_ROUNDING = 1e-3  # of the values' deviation: how far rounding the coefficients may move them
_DIGITS = range(4, 13)
_LARGEST_LOG = 20.0  # of a constant before an exponential. A line in years may have a far larger intercept


def equation_text(model: Model) -> str | None:
    equation = equation_of(model)
    return python_text(equation.right) if equation else None


@once_a_model
def equation_of(model: Model) -> Equation | None:
    """A law; or a sum of lines in numbers, and of products of such lines, with the slopes that its SVM has."""
    if model.origin.law or not model.origin.has_signal or model.head.n_classes or model.expansion.key:
        return model.origin.law
    of_terms = [_summands(term) for term in terms_in(model)]
    summands = list(dict.fromkeys(summand for own in of_terms for summand in own))
    if not all(of_terms) or len(summands) > MOST_NAMED_TERMS:
        return None
    support = model.expansion.support
    design = np.column_stack([*(values_of(each, support.numbers) for each in summands), np.ones(len(support))])
    is_known = ~np.isnan(design).any(axis=1)
    alone = model.formula_alone
    head = alone.value_head
    values = head.slope * alone.expansion(support[is_known], may_compile=False)[:, 0] + head.shift
    numbers = _coefficients(design[is_known], head.centre + head.scale * values)
    if numbers is None:
        return None
    right = _in_own_units(summands, numbers, head)
    schema = model.schema
    if schema.exposure is None:
        return Equation(right)
    exposure = schema.exposure if schema.named else numbered_name(schema.places[schema.exposure])
    return Equation(Derived("*", right, exposure))


def _summands(term: Term) -> list[Operand]:
    """The operands in which a term is linear. There are none unless it is a linear kernel, or a product of two."""
    lines = [factor for factor in factors_of(term.recipe) if factor.size]
    if not 0 < len(lines) <= 2 or any(type(line) is not Linear for line in lines):
        return []
    if any(term.kind(name) not in ("number", "flag", "time") for name in term.inputs):
        return []
    first, *second = (term.columns_of(line) for line in lines)
    products = [_product(left, right) for left in first for others in second for right in others]
    return [*term.inputs, *products]


def _product(left: str, right: str) -> Derived:
    return Derived("**", left, 2.0) if left == right else Derived("*", left, right)


def _coefficients(design: np.ndarray, values: np.ndarray) -> list[float] | None:
    """The coefficients that reproduce the values, in few digits. None if they are inexact or not unique."""
    if len(values) < design.shape[1] or not np.ptp(values):
        return None
    sizes = np.abs(design).max(axis=0).clip(np.finfo(float).tiny)
    exact, _, rank, _ = np.linalg.lstsq(design / sizes, values, rcond=None)
    exact /= sizes
    if rank < design.shape[1] or np.abs(design @ exact - values).max() > _EXACT * values.std():
        return None
    for digits in _DIGITS:
        numbers = [rounded(number, digits) for number in exact]
        if np.abs(design @ numbers - values).max() < _ROUNDING * values.std():
            break
    return numbers


def _in_own_units(summands: list[Operand], numbers: list[float], head: ValueHead) -> Operand:
    """The line, with the head's transform undone. Under a log, a line in a log is a power."""
    *slopes, intercept = numbers
    pairs = list(zip(summands, slopes, strict=True))
    if head.transform is None:
        return weighted_sum(pairs, intercept)
    if head.transform is Transform.SQRT:
        square = product_of([(weighted_sum(pairs, intercept), 2)], rounded(head.smearing_factor, _DIGITS[0]))
        return Derived("+", square, rounded(head.smearing_factor * head.smearing_offset, _DIGITS[0]))
    logs: dict[Operand, Operand] = {
        each: each.operands[0] for each in summands if isinstance(each, Derived) and each.operator == "log"
    }
    powers = [(logs[each], slope) for each, slope in pairs if each in logs]
    if others := [(each, slope) for each, slope in pairs if each not in logs]:
        powers.append((Derived("exp", weighted_sum(others, intercept if abs(intercept) > _LARGEST_LOG else 0)), 1))
    constant = head.smearing_factor * (1 if others and abs(intercept) > _LARGEST_LOG else math.exp(intercept))
    return product_of(powers, rounded(constant, _DIGITS[0]))
