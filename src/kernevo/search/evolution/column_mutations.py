"""Mutations of the columns that a kernel's terms are on. Each yields children, the most promising first."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from statistics import fmean

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Atom, Laplace, Linear, Matern, Periodic
from kernevo.kernels.evidence.column_views import NUMBER_VIEWS, ColumnViews, profile_of
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.search.evolution import interactions
from kernevo.search.evolution.breeder import NARROWER, WIDER, Breeder, Site
from kernevo.search.evolution.forms import LOCAL_SHAPES, form_of_term, is_local, is_straight, is_trend, shape_of
from kernevo.search.evolution.pruning import weakest_first, without

_SCREENED_SINGLES = 12
_SCREENED_GROUPS = 24
_GROUP_SIZES = (2, 2, 2, 3)
_FAINT = -2.0  # a column on trial starts so far below its factor's mean log rate
_MOST_ON_TRIAL = 40
_DROPS = 3


def add_term(breeder: Breeder) -> Iterator[Kernel]:
    """Adds the small term that best explains what the mother does not."""
    atoms = []
    for column in breeder.drawn_columns(_SCREENED_SINGLES):
        atoms.append(breeder.new(Matern(), (column,)))
        if column in breeder.table.measures:
            atoms.append(breeder.new(Matern(), (column,), NARROWER))
    groups = {tuple(sorted(breeder.drawn_columns(size))) for size in breeder.rng.choice(_GROUP_SIZES, _SCREENED_GROUPS)}
    atoms += [breeder.new(Matern(), group, breeder.rng.choice([0, NARROWER])) for group in sorted(groups) if group]
    yield from breeder.with_best_of([Product(1, (atom,)) for atom in atoms])


def borrow_term(breeder: Breeder) -> Iterator[Kernel]:
    """Adds a term of a kernel that lost to the mother."""
    own = set(map(form_of_term, breeder.terms))
    others = {form_of_term(term): term for kernel in breeder.state.runners_up for term in products_of(kernel)}
    yield from breeder.with_best_of([term for name, term in others.items() if name not in own])


def split(breeder: Breeder) -> Iterator[Kernel]:
    """Parts a term's columns into groups that do not act together, with a term for each."""
    for site in breeder.sites():
        is_joint = len(site.term.factors) == 1 and is_local(site.atom)
        if is_joint and 1 < len(site.atom.columns) <= interactions.MOST_COLUMNS:
            for groups in interactions.groupings(breeder.evidence, site.atom)[:2]:
                weight = site.term.weight / len(groups)
                terms = [Product(weight, (breeder.table.on(site.atom, group),)) for group in groups]
                yield breeder.with_terms(site, *terms)


def join(breeder: Breeder) -> Iterator[Kernel]:
    """Makes two terms one, on the columns of both. Those that share columns come first."""
    table = breeder.table
    terms = breeder.terms
    curves = [term for term in terms if len(term.factors) == 1 and is_local(term.atoms[0])]
    lines = [term for term in terms if is_straight(term) and not is_trend(term, table)]
    pairs = list(combinations(curves + lines, 2))
    pairs = [pairs[place] for place in breeder.rng.permutation(len(pairs))]
    for pair in sorted(pairs, key=lambda pair: not pair[0].columns & pair[1].columns):
        lighter, heavier = sorted(pair, key=lambda term: term.weight)
        (atom,) = heavier.atoms
        added = _as_shape(table, lighter.atoms[0], atom, shift=math.log(lighter.weight / heavier.weight) / 4)
        log_rates = table.log_rates(added) | table.log_rates(atom)
        if table.time not in log_rates or atom.view == "standard":
            joined = Product(heavier.weight, (table.with_log_rates(atom, log_rates),))
            yield sum_of([*(term for term in terms if term is not lighter and term is not heavier), joined])


def widen(breeder: Breeder) -> Iterator[Kernel]:
    """Gives a factor one more column. Columns are let in at a tiny rate, and the evidence's gradient picks the best."""
    table = breeder.table
    on_trial = [column for column in breeder.drawn_columns(_MOST_ON_TRIAL) if column != table.time]
    terms = [list(term.atoms) for term in breeder.terms]
    widened = []
    for site in breeder.sites():
        outsiders = [column for column in on_trial if column not in site.term.columns]
        if outsiders and not isinstance(site.atom, Periodic):
            log_rates = table.log_rates(site.atom)
            level = min(fmean(log_rates.values()), 0)
            faint = dict.fromkeys(outsiders, level + _FAINT - math.log(1 + len(outsiders)) / 2)
            terms[site.term_place][site.atom_place] = table.with_log_rates(site.atom, log_rates | faint)
            widened.append((site, outsiders, level))
    if not widened:
        return
    pairs = zip(breeder.terms, terms, strict=True)
    trial = breeder.evidence.of_child(sum_of(Product(term.weight, tuple(atoms)) for term, atoms in pairs))
    if not trial.is_sound:
        return
    gradient, curvature, _ = trial.derivatives
    places = [rates for _, rates in trial.places()]
    options = []
    for site, outsiders, level in widened:
        first = places[site.term_place][site.atom_place].start + len(site.atom.columns)
        for place, column in enumerate(outsiders, first):
            gain = max(gradient[place], 0) ** 2 / (2 * curvature[place, place] + 1e-12)
            if gain > breeder.charge / 4:
                options.append((gain, site, {column: level - 1}))
    for _, site, added in sorted(options, key=lambda option: -option[0]):
        yield breeder.with_atoms(site, table.with_log_rates(site.atom, table.log_rates(site.atom) | added))


def narrow(breeder: Breeder) -> Iterator[Kernel]:
    """Drops a weak column or term, which the others may make up for; or a factor's columns that other terms have."""
    for part in weakest_first(breeder.evidence)[:_DROPS]:
        if child := without(breeder.evidence.kernel, {part}, breeder.table):
            yield child
    for site in breeder.sites():
        others = [term for place, term in enumerate(breeder.terms) if place != site.term_place]
        own = [column for column in site.atom.columns if not any(column in term.columns for term in others)]
        if not own:
            yield breeder.with_atoms(site)
        elif len(own) < len(site.atom.columns):
            yield breeder.with_atoms(site, breeder.table.on(site.atom, own))


def reshape(breeder: Breeder) -> Iterator[Kernel]:
    """Gives a factor another shape or view."""
    table = breeder.table
    options: list[tuple[Site, Atom, str | None]] = []
    for site in breeder.sites():
        atom = site.atom
        if isinstance(atom, Periodic) or table.measures.isdisjoint(atom.columns):
            continue
        shapes = [shape for shape in (*LOCAL_SHAPES, Linear()) if shape_of(shape) != shape_of(atom)]
        options += [(site, shape, None) for shape in shapes if len(atom.columns) > 1 or shape != Laplace(p=1)]
        if table.time not in atom.columns:
            options += [(site, atom, view) for view in NUMBER_VIEWS if view != atom.view]
    for place in breeder.rng.permutation(len(options)):
        site, shape, view = options[place]
        if isinstance(shape, Linear) and not view:
            yield breeder.with_atoms(site, _as_lines(table, site.atom))
        else:
            yield breeder.with_atoms(site, _as_shape(table, site.atom, shape, view))


def straighten(breeder: Breeder) -> Iterator[Kernel]:
    """Makes a line of a curve that hardly bends."""
    table = breeder.table
    for site in breeder.sites():
        column, *others = site.term.columns
        if others or column == table.time or column not in table.measures or not is_local(site.atom):
            continue
        if table.log_rates(site.atom)[column] < profile_of(site.atom).usual_log_rate(1):
            yield breeder.with_atoms(site, _as_lines(table, site.atom))


def factor_out(breeder: Breeder) -> Iterator[Kernel]:
    """Makes one of a term's few columns a line that multiplies the rest."""
    table = breeder.table
    for site in breeder.sites():
        columns = site.atom.columns
        if len(site.term.factors) == 1 and is_local(site.atom) and 1 < len(columns) <= max(_GROUP_SIZES):
            for column in filter(table.measures.__contains__, columns):
                rest = table.on(site.atom, [other for other in columns if other != column])
                yield breeder.with_atoms(site, rest, table.usual(Linear(), (column,), shift=WIDER / 2))


def multiply_out(breeder: Breeder) -> Iterator[Kernel]:
    """Makes a term on two numbers their plain product, which a surface follows poorly where the rows are few."""
    table = breeder.table
    for site in breeder.sites():
        columns = site.term.columns
        if len(columns) == 2 and columns <= table.measures and is_local(site.atom) and table.time not in columns:
            lines = tuple(table.usual(Linear(), (column,), shift=WIDER / 2) for column in sorted(columns))
            yield breeder.with_terms(site, Product(site.term.weight, lines))


def _as_shape(table: ColumnViews, atom: Atom, shape: Atom, view: str | None = None, shift: float = 0.0) -> Atom:
    """The base kernel's columns under another shape or view, at rates that are as far from that shape's usual ones."""
    count = len(atom.columns)
    shift += profile_of(shape).usual_log_rate(count) - profile_of(atom).usual_log_rate(count)
    log_rates = {column: log_rate + shift for column, log_rate in table.log_rates(atom).items()}
    return table.with_log_rates(replace(shape, view=view or atom.view), log_rates)


def _as_lines(table: ColumnViews, atom: Atom) -> Atom:
    """Straight lines in the base kernel's columns.

    They use the standard view, since a line in a rank is a curve in the column.
    """
    return _as_shape(table, atom, Linear(), "standard", shift=WIDER / 2)
