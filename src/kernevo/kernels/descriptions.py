"""A term's outline, and a sentence on its form, for the terms that `analysis/terms` cannot tell by their values."""

import math
from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias

import numpy as np

from kernevo.data.times import DAYS_A_YEAR, SECONDS_A_DAY
from kernevo.errors import in_prose
from kernevo.kernels.algebra import SUM, Kernel
from kernevo.kernels.atoms import IMQ, RBF, Additive, Anova, Atom, Laplace, Linear, Match, Matern, Periodic, Poly
from kernevo.kernels.derived import operand_text
from kernevo.kernels.printing import number_text, rounded
from kernevo.kernels.products import Product, factors_of, sum_of, terms_of
from kernevo.kernels.series_atoms import DayOfMonth, DayOfYear, Same, StepAt, Walk
from kernevo.kernels.string_atoms import StringAtom

#: A "flag" is a number with two values, and a "time" a number along which the rows were ordered.
Kind: TypeAlias = Literal["number", "flag", "time", "date", "category", "text", "smiles", "sequence"]
Form: TypeAlias = Literal["cycle", "line", "curves", "polynomial", "smooth", "rough"]

MOST_NAMED = 4  # a sentence names up to so many columns. Of a longer list it names one fewer, and counts the rest
_MOST_DIGITS_OF_A_FACTOR = 6

#: Spans shorter than a day, each with its length in seconds.
_SHORT_SPANS = (("hour", 3600), ("minute", 60), ("second", 1))
#: A number in a column with one of these names, or its plural, counts such spans.
_SPAN_NAMES = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_YEAR_TOLERANCE = 0.005  # relative: two days
#: A product is told as its factor with the first of these forms, changed by the others.
_LEADING_FORMS = ("cycle", "line", "curves", "polynomial")


class TermFacts(Protocol):
    """What only the fitted model knows of a term."""

    def columns_of(self, part: Kernel) -> Sequence[str]:
        """The columns that a part of the term sees. Of more than `MOST_NAMED`, the weightiest come first."""

    def kind(self, column: str) -> Kind: ...

    def unit(self, column: str) -> str:
        """The column's unit, such as "kg", or an empty string."""

    def span(self, column: str) -> float:
        """The distance from the column's least value to its greatest, in its own units."""

    def lasts(self, atom: Atom, column: str, distance: float) -> bool:
        """Whether the base kernel's effect changes little over this distance, in the column's own units."""


def _varying_factors(term: Kernel) -> list[Kernel]:
    """The term's factors without its weight."""
    return [factor for factor in factors_of(term) if factor.size]


def outline(term: Kernel, facts: TermFacts) -> str:
    """The term without its numbers, as in `rbf(region) * linear(size)`. A tree stays as it is."""
    factors = [_factor_outline(factor, facts) for factor in _varying_factors(term)]
    return " * ".join(factors) or "constant"


def _factor_outline(factor: Kernel, facts: TermFacts) -> str:
    if isinstance(factor, Atom):
        if not factor.columns:
            return f"{factor.name}(all columns)"
        names = _cut([operand_text(name) for name in facts.columns_of(factor)])
        return f"{factor.name}({', '.join(names)})"
    if factor.precedence != SUM:
        return factor.text
    terms = terms_of(factor)
    if len(terms) == 1:
        return f"({factor.text})"
    outlines: dict[object, str] = {}
    for term in terms:  # those that differ only in their numbers are shown once
        shapes = tuple(type(node) for node in term.nodes() if isinstance(node, Atom))
        outlines.setdefault((shapes or term, frozenset(facts.columns_of(term))), outline(term, facts))
    text = " + ".join(outlines.values())
    return f"({text})" if len(outlines) > 1 else text


def describe(term: Kernel, facts: TermFacts) -> str:
    """One short sentence on what a term does, with no full stop."""
    factors = _varying_factors(term)
    if not factors:
        return "A constant, which the intercept absorbs"
    if any(isinstance(factor, StringAtom) for factor in factors):
        return _on_strings(factors, facts)
    keys = [factor for factor in factors if type(factor) is Same]
    if keys and len(keys) < len(factors):
        within = describe(sum_of([Product(1, tuple(factor for factor in factors if factor not in keys))]), facts)
        return f"For each {_listed([name for key in keys for name in facts.columns_of(key)])}, {_uncapitalised(within)}"
    if len(factors) == 1 and type(factors[0]) in (Walk, StepAt, DayOfMonth, DayOfYear):
        return _in_time(factors[0], facts)
    atoms = [factor for factor in factors if isinstance(factor, Atom) and _form(factor)]
    if len(atoms) < len(factors):
        return _other(term, facts)
    if all(atom.view == "frequency" for atom in atoms):
        return f"An effect of how common the row's {_listed(facts.columns_of(term))} is"
    if all(type(atom) in (Match, Same) for atom in atoms) or _are_levels(facts.columns_of(term), facts):
        return _levels(atoms, facts.columns_of(term))
    for form in _LEADING_FORMS:
        for atom in atoms:
            if _form(atom) == form and not _are_categories(facts.columns_of(atom), facts):
                return _led_by(atom, [other for other in atoms if other is not atom], term, facts)
    return _surface(atoms, facts.columns_of(term))


def _uncapitalised(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _in_time(atom: Kernel, facts: TermFacts) -> str:
    (column,) = facts.columns_of(atom)
    is_date = facts.kind(column) == "date"
    if isinstance(atom, StepAt):
        place = np.datetime64(math.floor(atom.at), "D") if is_date else number_text(atom.at)
        return f"A step in {column} {'around' if is_date and atom.at % 1 != 0.5 else 'after'} {place}"
    if not isinstance(atom, Walk):
        return f"An effect of the day of the {'month' if isinstance(atom, DayOfMonth) else 'year'} in {column}"
    if atom.momentum:
        return f"A trend in {column} that bends, and fades in a forecast"
    if atom.reach > facts.span(column):
        return f"A level that wanders in {column}"
    return f"Shocks in {column} that fade in about {_duration_text(atom.reach) if is_date else number_text(atom.reach)}"


def has_cycle(term: Kernel) -> bool:
    return any(isinstance(node, Periodic) for node in term.nodes())


def is_line(term: Kernel) -> bool:
    """Whether the term is a straight line in each of its columns."""
    return [_form(factor) for factor in _varying_factors(term)] == ["line"]


def is_additive(term: Kernel) -> bool:
    """Whether the term is a sum of an effect for each of its columns."""
    factors = _varying_factors(term)
    is_mixed = any(isinstance(node, Atom) and node.mixes_columns for node in term.nodes())
    return len(factors) == 1 and _form(factors[0]) in ("line", "curves") and not is_mixed


def _form(kernel: Kernel) -> Form | None:
    """The plain form of a built-in base kernel, or None.

    A user's subclass of one has none, since it may mean anything.
    """
    if type(kernel) is Periodic:
        return "cycle"
    if type(kernel) is Linear or (type(kernel) is Poly and kernel.degree == 1):
        return "line"
    if type(kernel) is Additive or (type(kernel) is Anova and kernel.degree == 1):
        return "curves"
    if type(kernel) is Poly and kernel.degree > 1:
        return "polynomial"
    if type(kernel) in (RBF, Matern, IMQ, Match, Same):
        return "smooth"
    if type(kernel) in (Laplace, Walk):
        return "rough"
    return None


def _are_categories(columns: Sequence[str], facts: TermFacts) -> bool:
    return all(facts.kind(name) == "category" for name in columns)


def _are_levels(columns: Sequence[str], facts: TermFacts) -> bool:
    return all(facts.kind(name) in ("category", "flag") for name in columns)


def _levels(atoms: Sequence[Atom], columns: Sequence[str]) -> str:
    if len(atoms) == 1 and (_form(atoms[0]) in ("line", "curves") or (type(atoms[0]) is Same and len(columns) == 1)):
        return f"A level for each value of {_listed(columns)}"
    return f"A level for each combination of {_listed(columns)}"


def _led_by(leader: Atom, others: Sequence[Atom], term: Kernel, facts: TermFacts) -> str:
    if isinstance(leader, Periodic):
        return _cycle(leader, others, facts)
    columns = facts.columns_of(leader)
    rest = [name for name in facts.columns_of(term) if name not in columns]
    if others and not rest:  # as in linear(date) * rbf(date), which is no line
        return _surface([leader, *others], columns)
    if _form(leader) == "line":
        return _line(leader, rest, facts)
    if isinstance(leader, Poly):
        sentence = f"A polynomial of degree {leader.degree:g} in {_listed(columns)}"
    elif len(columns) == 1:
        sentence = f"A curve in {columns[0]}"
    else:
        sentence = f"A separate curve for each of {_listed(columns)}"
    if rest:
        sentence += f", whose shape depends on {_listed(rest)}"
    return sentence


def _line(atom: Atom, rest: Sequence[str], facts: TermFacts) -> str:
    columns = facts.columns_of(atom)
    categories = [name for name in columns if facts.kind(name) == "category" and not rest]
    numbers = [name for name in columns if name not in categories]
    subject = _listed(numbers) if len(numbers) == 1 else f"each of {_listed(numbers)}"
    if atom.view == "rank":
        subject = f"the rank of {subject}"
    if rest:
        return f"A line in {subject}, whose slope depends on {_listed(rest)}"
    # A kernel on all the columns also gets a date's place in the day, the week and the year.
    dates = [name for name in columns if facts.kind(name) == "date" and not atom.columns]
    sentence = f"A straight line in {subject}" + (f", with the seasons of {_listed(dates)}" if dates else "")
    return f"{sentence}, and a level for each value of {_listed(categories)}" if categories else sentence


def _cycle(cycle: Periodic, others: Sequence[Atom], facts: TermFacts) -> str:
    columns = facts.columns_of(cycle)
    sentence = f"A cycle of {period_text(cycle, facts)} in {_listed(columns)}"
    changes = dict.fromkeys(_change_of_cycle(cycle, other, facts) for other in others)
    return f"{sentence} {' and '.join(changes)}".rstrip()


def _change_of_cycle(cycle: Periodic, other: Atom, facts: TermFacts) -> str:
    columns = facts.columns_of(other)
    if isinstance(other, Periodic):
        return f"whose shape follows a cycle of {period_text(other, facts)} in {_listed(columns)}"
    if len(columns) > 1 or columns != facts.columns_of(cycle):
        return f"whose shape depends on {_listed(columns)}"
    if _form(other) in ("line", "polynomial"):
        return "whose size changes steadily"
    if facts.lasts(other, columns[0], cycle.period):
        return "whose shape changes slowly"
    return "whose shape changes from one cycle to the next"


def period_text(cycle: Periodic, facts: TermFacts) -> str:
    """The cycle's period, as in "7 days", "a year", "24 hours" or "0.5"."""
    columns = facts.columns_of(cycle)
    if all(facts.kind(name) == "date" for name in columns):
        return _duration_text(cycle.period)
    count = rounded_text(cycle.period, 3)
    if len(columns) > 1:
        return count
    if unit := facts.unit(columns[0]):
        return f"{count} {unit}"
    if noun := span_named(columns[0]):
        return _spans_text(count, noun)
    return count


def span_named(column: str) -> str:
    """The span of time that a column's name says that it counts, as in "month" for "Months", or nothing."""
    noun = column.lower().removesuffix("s")
    return noun if noun in _SPAN_NAMES else ""


def _spans_text(count: str, noun: str) -> str:
    return f"1 {noun}" if count == "1" else f"{count} {noun}s"


def _duration_text(days: float) -> str:
    if abs(days / DAYS_A_YEAR - 1) < _YEAR_TOLERANCE:
        return "a year"
    if days > 2 * DAYS_A_YEAR:
        return f"{rounded_text(days / DAYS_A_YEAR, 3)} years"
    if days > 2:
        return f"{rounded_text(days, 3)} days"
    seconds = days * SECONDS_A_DAY
    noun, length = next((span for span in _SHORT_SPANS if seconds > 2 * span[1]), _SHORT_SPANS[-1])
    return _spans_text(rounded_text(seconds / length, 3), noun)


def factor_text(log_factor: float) -> str:
    """As in "×1.4", "×0.62" or "×1.003": a factor near 1 has the digits that tell it from 1."""
    factor = math.exp(log_factor)
    leading_zeros = -math.floor(math.log10(abs(factor - 1) or 1))
    return f"×{rounded_text(factor, min(max(leading_zeros + (factor > 1), 2), _MOST_DIGITS_OF_A_FACTOR))}"


def rounded_text(value: float, digits: int) -> str:
    """So many significant digits, as in 1,200 and 0.035."""
    if not math.isfinite(value):
        return str(value)
    return f"{rounded(value, digits):,.12g}"


def _surface(atoms: Sequence[Atom], columns: Sequence[str]) -> str:
    """Describes a product of kernels of distance, which is one such kernel on all their columns."""
    texture = "rough" if any(_form(atom) in ("rough", "curves") for atom in atoms) else "smooth"
    return f"A {texture} surface over {_listed(columns)}"


def _on_strings(factors: Sequence[Kernel], facts: TermFacts) -> str:
    subjects = [filled(atom.subject, atom, facts.columns_of(atom)) for atom in factors if isinstance(atom, StringAtom)]
    subjects = list(dict.fromkeys(subjects))
    sentence = f"{'An effect' if len(subjects) == 1 else 'A joint effect'} of {' and '.join(subjects)}"
    others = [name for factor in factors if not isinstance(factor, StringAtom) for name in facts.columns_of(factor)]
    return f"{sentence}, which depends on {_listed(list(dict.fromkeys(others)))}" if others else sentence


def _other(term: Kernel, facts: TermFacts) -> str:
    """Describes a tree, a power or a kernel with no plain form, by its base kernels' `meaning` if they have one."""
    columns = facts.columns_of(term)
    sentence = f"An effect of {columns[0]}" if len(columns) == 1 else f"A joint effect of {_listed(columns)}"
    factors = _varying_factors(term)
    atoms = [factor for factor in factors if isinstance(factor, Atom) and hasattr(factor, "meaning")]
    clauses = [filled(atom.meaning, atom, facts.columns_of(atom)) for atom in atoms]
    if len(clauses) < len(factors):
        return sentence
    return f"{sentence}, in which rows count as alike when {'; and when '.join(dict.fromkeys(clauses))}"


def filled(clause: str, atom: Atom, columns: Sequence[str]) -> str:
    """The clause with the base kernel's parameters and these columns filled in."""
    for name, value in atom.parameters.items():
        clause = clause.replace(f"<{name}>", number_text(value))
    return clause.replace("<columns>", _listed(columns))


def _listed(columns: Sequence[str]) -> str:
    """The columns in prose, as in "a, b, c and 12 more"."""
    return in_prose(_cut(columns))


def _cut(names: Sequence[str]) -> list[str]:
    if len(names) <= MOST_NAMED:
        return list(names)
    named = names[: MOST_NAMED - 1]
    return [*named, f"{len(names) - len(named):,} more"]
