"""An island: formulas that evolve on one set of rows, and never hear of any other.

Each step is a function from an island to its next population, and depends on nothing else.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from kernevo.runtime.machine import Spread
from kernevo.search.structure.batches import LOG_NOISE_OF_CLASSES, Batch
from kernevo.search.structure.columns import CODES, VIEWS
from kernevo.search.structure.evidence import Evidence
from kernevo.search.structure.formula import Formula, Term
from kernevo.search.structure.mutations import MUTATIONS, Breeder
from kernevo.search.structure.newton import fitted, log_posterior, tuned
from kernevo.search.structure.population import Population
from kernevo.search.structure.pruning import pruned
from kernevo.search.structure.sample import Sample
from kernevo.search.structure.shapes import TREND
from kernevo.svm.stopping import Stop

#: Newton's steps for a child, and for a formula that has no parent.
CHILD_STEPS = 4
FIRST_STEPS = 7

_TRIAL_STEPS = 2
_FATHERS = 4
_LEAST_PROGRESS = 2.0  # in fitness, over a generation
_HOPED_SAVING = 2  # in length, by pruning a child
_LEAST_IMPORTANCE = 0.2  # of the mean
_GENTLY = 0.5  # of the charge
_BEHIND_THE_CHAMPION = -1.5  # in log weight
_SMOOTH = -0.5  # in log rate, from the usual
_SHARP = 1.0


@dataclass(frozen=True, eq=False)
class Island:
    sample: Sample
    seed: int
    population: Population = field(default_factory=lambda: Population({}, generation=0))
    spread: Spread = map

    @property
    def charge(self) -> float:
        """What each thing that a formula asserts costs it in log evidence, as in the BIC."""
        return math.log(len(self.sample)) / 2

    @property
    def rng(self) -> np.random.Generator:
        """A new one for this generation."""
        return np.random.default_rng([self.seed, self.population.generation])

    def fitness(self, evidence: Evidence) -> float:
        return log_posterior(evidence) - self.charge * evidence.formula.length

    def evidence(self, formula: Formula, batches: list[Batch] | None = None) -> Evidence:
        """On these batches, or on the sample's own."""
        return Evidence(formula, batches or self.sample.batches(), spread=self.spread)

    def conditioned(self, formula: Formula, steps: int, stop: Stop) -> Evidence:
        """The formula on the batches that suit it, and then tuned."""
        evidence = self.evidence(formula).refined()
        if self.sample.n_classes and evidence.is_sound:
            evidence = self.evidence(formula, self.sample.focused_batches(evidence.refined())).refined().refined()
        return fitted(evidence, steps, stop)

    def from_scratch(self, terms: list[Term], stop: Stop) -> Evidence:
        """A formula with no parent is tuned a little before it may choose its batches."""
        evidence = self.evidence(Formula(tuple(terms), LOG_NOISE_OF_CLASSES))
        rough = fitted(evidence, FIRST_STEPS - CHILD_STEPS, stop)
        if not self.sample.n_classes:
            return fitted(rough, CHILD_STEPS, stop)
        return self.conditioned(rough.formula, CHILD_STEPS, stop)


def founded(island: Island, stop: Stop) -> Population:
    """The first formulas, on all columns: a "broad" sum of shapes and one "joint" term; and each of those pruned."""
    columns = island.sample.columns
    usable = island.sample.usable_columns()
    trend = []
    if columns.time is not None:
        line = columns.factor(TREND, "standard", (columns.time,))
        trend = [Term(0, (line,)), Term(-2, (columns.factor("matern", "standard", (columns.time,)),))]
    importance = np.zeros(len(columns))
    if not usable:
        importance[columns.time] = 1
        return Population({"champion": island.from_scratch(trend, stop).formula}, importance=tuple(importance.tolist()))

    smooth = Term(-1, (columns.factor("matern", "standard", usable, _SMOOTH),))
    rough = Term(0, (columns.factor("laplace1", "rank", usable),))
    levels = []
    if many_levels := tuple(column for column in usable if column in columns.pooled):
        levels.append(Term(-1, (columns.factor("match", CODES, many_levels, _SHARP),)))
    broad = island.from_scratch([smooth, rough, *trend, *levels], stop)
    joint = _as_one_term(broad, stop)
    champion = joint
    importance[list(usable)] = 1
    if joint.is_sound:
        influence = np.sqrt(joint.derivatives.influence[1 : 1 + len(usable)])
        importance[list(usable)] = influence / (influence.mean() or 1) + _LEAST_IMPORTANCE
        champion = fitted(pruned(joint, island.charge, stop), _TRIAL_STEPS, stop)
    if columns.time is not None:
        importance[columns.time] = 1
    return Population(
        formulas={
            "broad": broad.formula,
            "trimmed": _trimmed(broad, island, stop),
            "joint": joint.formula,
            "champion": champion.formula,
        },
        importance=tuple(importance.tolist()),
        view=joint.formula.terms[0].factors[0].view,
    )


def _trimmed(evidence: Evidence, island: Island, stop: Stop) -> Formula:
    """Pruned gently: a column must only not be idle."""
    if not evidence.is_sound:
        return evidence.formula
    return fitted(pruned(evidence, _GENTLY * island.charge, stop), _TRIAL_STEPS, stop).formula


def _as_one_term(broad: Evidence, stop: Stop) -> Evidence:
    """The broad formula's first two terms as one smooth term, in the view that suits the rows better."""
    smooth, rough, *others = broad.formula.terms
    factor = smooth.factors[0]
    rough_rates = np.array(rough.factors[0].log_rates)
    log_rates = np.array(factor.log_rates) + (rough_rates - rough_rates.mean()).clip(0)
    log_weight = float(np.logaddexp(smooth.log_weight, rough.log_weight))
    trials = []
    for view in VIEWS:
        term = Term(log_weight, (replace(factor, view=view, log_rates=tuple(log_rates.tolist())),))
        trials.append(tuned(broad.of(replace(broad.formula, terms=(term, *others))), _TRIAL_STEPS, stop))
    return fitted(max(trials, key=log_posterior), CHILD_STEPS, stop)


def evolved(island: Island, stop: Stop) -> Population:
    """One generation. Each mutation in turn breeds from the best formula so far."""
    population = island.population
    rng = island.rng
    first = best = island.conditioned(population.champion, 1, stop)
    fathers = population.fathers
    tried = {*population.tried, population.champion.outline}
    for mutation in MUTATIONS:
        if stop.is_set or not best.is_sound:
            break
        mother = best
        breeder = Breeder(mother, fathers, np.array(population.importance), population.view, island.charge, rng)
        new = (child for child in mutation.children(breeder) if child.terms and child.outline not in tried)
        for child in islice(new, mutation.most):
            tried.add(child.outline)
            rival = _grown(island, mother, child, island.fitness(best), stop)
            if island.fitness(rival) > island.fitness(best):
                rival, best = best, rival
            fathers = (rival.formula, *fathers)[:_FATHERS]
    has_progressed = island.fitness(best) > island.fitness(first) + _LEAST_PROGRESS
    champion = population.champion if best is first else fitted(best, CHILD_STEPS, stop).formula
    return replace(
        population,
        formulas=population.formulas | {"champion": champion},
        fathers=fathers,
        tried=tuple(sorted(tried)),
        generation=population.generation + 1,
        idle_generations=0 if has_progressed else population.idle_generations + 1,
    )


def _grown(island: Island, mother: Evidence, child: Formula, fitness_to_beat: float, stop: Stop) -> Evidence:
    """The child, tuned while it has hope. What is new in it may make some of the old idle, so it is then pruned."""
    goal = fitness_to_beat + island.charge * (child.length - _HOPED_SAVING)
    evidence = tuned(mother.of(child), CHILD_STEPS, stop, goal)
    if child.length > mother.formula.length and log_posterior(evidence) > goal:
        return pruned(evidence, island.charge, stop)
    return evidence


def backed(island: Island, stop: Stop) -> Population:
    """With a "backed" formula: the champion, and behind it the broad terms for all that is too faint to name."""
    population = island.population
    if "broad" not in population.formulas:
        return population
    broad = [term for term in population.formulas["broad"].terms if island.sample.columns.time not in term.columns]
    behind = [replace(term, log_weight=term.log_weight + _BEHIND_THE_CHAMPION) for term in broad]
    formula = island.conditioned(population.champion.plus(*behind), CHILD_STEPS, stop).formula
    return replace(population, formulas=population.formulas | {"backed": formula})
