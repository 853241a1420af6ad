"""One search for terms, on one set of rows: it grows main effects, then pairs, then triples, and prunes them.

It explains a good model's outputs, which are a steadier guide than the labels. A term must still pay for itself against
the labels' noise, as in the projection of Piironen, Paasiniemi and Vehtari (2020).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from kernevo.kernels.atoms import Atom, Linear, Matern
from kernevo.kernels.derived import Derived
from kernevo.kernels.evidence.column_views import NUMBER_VIEWS
from kernevo.kernels.products import Product
from kernevo.kernels.remainder import MOST_NAMED_TERMS, is_short
from kernevo.search.naming.additive import AdditiveFit, Gain, JointFit, WeightedBasis
from kernevo.search.naming.bases import Bases, Group

#: For each of its columns, a term must explain this share of the outputs' variance beyond all the other terms.
LEAST_SHARE = 0.003

#: A term pays this share of the BIC's charge, since a model's outputs hold little of the noise that the charge guards
#: against.
_SHARE_OF_CHARGE = 0.1
_LEAST_UNEXPLAINED = 1e-4
_USUAL_WEIGHT = 0.05  # a term is assumed to have this weight until its own is worked out
_MOST_BY_SIZE = (13, 5, 2)  # main effects, pairs and triples, before pruning
_TRIED = 4  # the gain is worked out in full for so many of the most promising terms
_CHILDREN = (30, 10)  # pairs and triples that compete
_LEADING = 3  # so many functions of a basis, and directions of the residuals, tell which terms are promising
_NEARLY_AS_MUCH = 0.7  # a plain product replaces a surface if it explains this share of what the surface does
_SHIFTS = (-0.7, 0.7)  # a curve is tried at these shifts from its usual log rate


@dataclass(frozen=True, eq=False)
class Guide:
    """A model's `outputs` on some `rows`, of shape (n_rows, n_outputs), and the variance of the labels about them."""

    rows: np.ndarray
    weight: np.ndarray
    outputs: np.ndarray
    noise: float


class Found(NamedTuple):
    """What explains a group, and its share of the outputs' variance. Only a date may have several terms.

    A weight is the term's variance as a Gaussian process, in the outputs' units.
    """

    terms: list[Product]
    share: float


def _length_of(group: Group) -> tuple[int, bool]:
    return len(group), any(isinstance(name, Derived) for name in group)


class TermSearch:
    """One search, which cannot be run twice.

    Afterwards `unexplained` is the share of the outputs' variance that its terms leave.
    """

    def __init__(self, bases: Bases, guide: Guide) -> None:
        self._bases = bases
        self._rows = guide.rows
        self._roots = np.sqrt(guide.weight).astype(np.float32)
        outputs = (guide.outputs - np.average(guide.outputs, axis=0, weights=guide.weight)) * self._roots[:, None]
        self._variance = float(np.square(outputs).sum() / guide.weight.sum() / outputs.shape[1]) or 1.0
        self._fit = AdditiveFit((outputs / self._variance**0.5).astype(np.float32), guide.noise / self._variance)
        self._charge = math.log(len(guide.rows)) / 2
        self._on_rows: dict[Group, np.ndarray] = {}
        self.unexplained = 1.0

    def on(self, columns: Iterable[str]) -> dict[Group, Found]:
        """The terms that it finds on these columns. Any two may be a pair, and a triple grows from a pair that paid."""
        mains: list[Group] = [(column,) for column in columns]
        self._add_by_length(mains)
        mains = [group for group in mains if group[0] not in self._bases.table.clocks]  # time acts alone
        self._add_best(self._children(mains, mains))
        self._add_best(self._children([group for group in self._fit.terms if len(group) == 2], mains))
        return self._found()

    def among(self, groups: list[Group]) -> dict[Group, Found]:
        """The terms that it finds if it may name only these groups."""
        self._add_by_length(groups)
        return self._found()

    def _add_by_length(self, groups: list[Group]) -> None:
        """Adds the shortest groups first.

        So a derived column must add to the main effects, and pruning may then drop those.
        """
        for length in sorted(set(map(_length_of, groups))):
            self._add_best([group for group in groups if _length_of(group) == length])

    def _found(self) -> dict[Group, Found]:
        if not self._fit.terms:
            return {}
        joint = self._pruned()
        residuals = joint.residuals
        self.unexplained = float(np.square(residuals).sum()) / self._fit.total
        values = {group: joint.values(group) for group in joint.groups}
        shaped = {group: self._terms_for(group, own + residuals) for group, own in values.items()}
        found = {}
        for group, terms in shaped.items():
            # One function says little of its own weight, so each is drawn towards the others'.
            usual = geometric_mean(term.weight for each in shaped.values() for term in each)
            drawn = [Product(math.sqrt(term.weight * usual), term.factors) for term in terms]
            found[group] = Found(drawn, float(np.square(values[group]).sum()) / self._fit.total)
        return found

    def _weighted(self, basis: np.ndarray) -> np.ndarray:
        """The basis on the guide's rows, weighted and centred there."""
        basis = basis.take(self._rows, axis=1) * self._roots
        return np.asarray(basis - np.outer(basis @ self._roots / (self._roots @ self._roots), self._roots))

    def _basis(self, group: Group) -> np.ndarray:
        if group not in self._on_rows:
            self._on_rows[group] = self._weighted(self._bases.of_group(group))
        return self._on_rows[group]

    def _pays(self, group: Group, gain: Gain) -> bool:
        return gain.evidence > _SHARE_OF_CHARGE * self._charge * len(group) and gain.share > LEAST_SHARE * len(group)

    def _add_best(self, groups: list[Group]) -> None:
        """Adds the best of the groups, one at a time, while any pays.

        Each step ranks them as if each one's functions were uncorrelated.
        """
        if not groups or not self._fit.total:
            return
        fit = self._fit
        bases = [self._basis(group) for group in groups]
        functions = np.vstack(bases)
        firsts = np.cumsum([0, *map(len, bases[:-1])])
        left = np.square(functions).sum(axis=1)
        is_open = np.ones(len(groups), bool)
        rank = 0
        for _ in range(_MOST_BY_SIZE[len(groups[0]) - 1]):
            left -= fit.taken_from(functions, since=rank)
            rank = fit.rank
            explained = np.square(functions @ fit.residuals).sum(axis=1) / (left.clip(0) + fit.noise / _USUAL_WEIGHT)
            promises = np.where(is_open, np.add.reduceat(explained, firsts), -np.inf)
            tried = [place for place in np.argsort(-promises, kind="stable")[:_TRIED] if is_open[place]]
            gains = {place: fit.gain(bases[place]) for place in tried}
            paying = [place for place in tried if self._pays(groups[place], gains[place])]
            if not paying:
                return
            best = max(paying, key=lambda place: gains[place].evidence)
            fit.add(groups[best], WeightedBasis(bases[best], gains[best].weight))
            is_open[best] = False

    def _children(self, parents: list[Group], mains: list[Group]) -> list[Group]:
        """The parents with one more column, where the product of the two goes most with the residuals."""
        if not parents or not mains:
            return []
        residuals = self._fit.residuals / self._roots[:, None]
        directions = np.linalg.eigh(residuals.T @ residuals)[1][:, -_LEADING:]
        left, right = (self._leading(groups) for groups in (parents, mains))
        spreads = np.square(left) @ np.square(right).T + 1
        squares = sum(np.square((left * residual) @ right.T) for residual in (residuals @ directions).T) / spreads
        promises = squares.reshape(len(parents), _LEADING, len(mains), _LEADING).sum(axis=(1, 3))
        children: dict[Group, None] = {}
        for place in np.argsort(-promises, axis=None, kind="stable"):
            parent, (column,) = parents[place // len(mains)], mains[place % len(mains)]
            if column not in parent and is_short((*parent, column)):
                children[tuple(sorted((*parent, column)))] = None
            if len(children) == _CHILDREN[len(parent) - 1]:
                break
        return list(children)

    def _leading(self, groups: list[Group]) -> np.ndarray:
        functions = np.zeros((len(groups), _LEADING, len(self._rows)), np.float32)
        for own, group in zip(functions, groups, strict=True):
            basis = self._basis(group)[:_LEADING]
            own[: len(basis)] = basis
        return functions.reshape(-1, len(self._rows))

    def _pruned(self) -> JointFit:
        """The fit without the terms that later ones have made idle, and without the weakest of too many.

        A basis also explains some of what no term can follow, by chance, and does so in every fold alike. So a term
        must pay the BIC's whole charge against that too.
        """
        joint = JointFit(self._fit)
        while joint.groups:
            unexplained = max(float(np.square(joint.residuals).mean()), _LEAST_UNEXPLAINED)
            gains = {group: joint.gain(group, self._fit.noise) for group in joint.groups}
            idle = [
                group
                for group, gain in gains.items()
                if not self._pays(group, gain) or joint.gain(group, unexplained).evidence < self._charge * len(group)
            ]
            if not idle and len(gains) <= MOST_NAMED_TERMS:
                break
            joint.drop(min(idle or gains, key=lambda group: gains[group].evidence / len(group)))
        return joint

    def _terms_for(self, group: Group, targets: np.ndarray) -> list[Product]:
        """The group's terms for what the other groups leave: any cycles that pay, and the best shape for the rest."""
        fit = AdditiveFit(targets, self._fit.noise)
        cycles = []
        for cycle in self._bases.cycles(group[0]) if len(group) == 1 else ():
            basis = self._weighted(self._bases.of_atom(cycle))
            gain = fit.gain(basis)
            if gain.evidence > self._charge and gain.share * fit.total > LEAST_SHARE * self._fit.total:
                fit.add((str(cycle),), WeightedBasis(basis, gain.weight))
                cycles.append(Product(gain.weight * self._variance, (cycle,)))
        gains = {atom: fit.gain(self._weighted(self._bases.of_atom(atom))) for atom in self._shapes(group)}
        bend = _SHARE_OF_CHARGE * self._charge / 2  # a curve must show that it bends
        best = max(gains, key=lambda atom: gains[atom].evidence - (0 if isinstance(atom, Linear) else bend))
        if product := self._plain_product(group, fit, gains[best]):
            return [product]
        if cycles and gains[best].evidence < self._charge:
            return cycles
        return [Product(gains[best].weight * self._variance, (best,)), *cycles]

    def _plain_product(self, group: Group, fit: AdditiveFit, of_surface: Gain) -> Product | None:
        """The product of two numeric columns, if it explains nearly as much as their surface.

        A teacher flattens a product where rows are few.
        """
        table = self._bases.table
        if len(group) != 2 or not table.measures.issuperset(group):
            return None
        lines = tuple(table.usual(Linear(), (column,)) for column in group)
        first, second = (self._bases.of_atom(line)[:1] for line in lines)
        gain = fit.gain(self._weighted(first * second))
        if gain.share < _NEARLY_AS_MUCH * of_surface.share:
            return None
        return Product(gain.weight * self._variance, lines)

    def _shapes(self, group: Group) -> list[Atom]:
        table = self._bases.table
        lines = [table.usual(Linear(), group)] if len(group) == 1 else []
        if table.measures.isdisjoint(group):
            return lines or [table.usual(Matern(), group)]
        return lines + [table.usual(Matern(), group, view, shift) for view in NUMBER_VIEWS for shift in _SHIFTS]
