"""How a method's candidates are trained and evaluated: a preset for the papers, and one for `auto`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kernevo.svm.formulation import Formulation
from kernevo.svm.smo import SMO
from kernevo.svm.solver import Solver
from kernevo.tables.encoding.encoder import Preparation


@dataclass(frozen=True)
class SVMSettings:
    """The SVM in which each candidate kernel is trained.

    Attributes
    ----------
    multiclass : {"ovo", "ovr"}
    huber_width : float
        The width over which the loss is quadratic: in margins, or for regression in units of the noise. 0 is the hinge.
    rebalancing : float
        A class weighs share ** -rebalancing, unless the user gives class weights. The hinge loss gives up on a rare
        class, and then ranks it poorly. Calibration undoes the weights.
    follows_noise : bool
        Whether ε and the tolerance of a regression follow the noise. Otherwise ε is 0.1.
    final_tol : float or None
        The tolerance of the final fit. None is a third of the search's.
    solver : callable
        Makes the `Solver` for a formulation.
    """

    multiclass: Literal["ovo", "ovr"] = "ovo"
    huber_width: float = 0.0
    rebalancing: float = 0.0
    follows_noise: bool = False
    final_tol: float | None = 1e-3
    solver: Callable[[Formulation], Solver] = SMO


@dataclass(frozen=True)
class Sampling:
    """Which rows are learned from.

    Attributes
    ----------
    undersamples : bool
        Whether the classes are cut to equal size, and the final fit sees no more rows than the search.
    merges_repeats : bool
        Whether equal rows become one weighted row, and copies stay on one side of each split.
    """

    undersamples: bool = False
    merges_repeats: bool = False


@dataclass(frozen=True)
class CalibrationSettings:
    """How decision values become probabilities.

    Attributes
    ----------
    biases : bool
        Whether each class has a bias. Without, the largest probability is the SVM's own answer.
    in_fitness : bool
        Whether accuracy and its kin are those of the calibrated answers, and not of the SVM's own votes.
    shrinks_biases : bool
        Whether many classes' biases are kept only as far as they are beyond chance.
    """

    biases: bool = False
    in_fitness: bool = False
    shrinks_biases: bool = False


TEXTBOOK_SVM = SVMSettings()


@dataclass(frozen=True)
class Rules:
    """The defaults are the papers': a textbook SVM, scored by its own votes, on rows as they come.

    Attributes
    ----------
    preparation : {"standard", "unit", "mixed"}
        How columns are scaled.
    metric : str
        The fitness for classes. For regression it is the squared error.
    folds : int or None
        None is one split, in which two thirds train and a third validates.
    mercer : bool
        Whether a candidate must pass the Mercer test.
    rows : int
        The most rows that the search sees.
    ensemble_size : int
        The most kernels in the blend.
    tol : float
        The solver's tolerance in the search.
    steps : int
        The solver's cap, in steps for each row.
    """

    preparation: Preparation = "standard"
    metric: str = "accuracy"
    folds: int | None = 5
    mercer: bool = False
    rows: int = 6_000
    ensemble_size: int = 1
    tol: float = 1e-2
    steps: int = 40
    svm: SVMSettings = TEXTBOOK_SVM
    sampling: Sampling = Sampling()
    calibration: CalibrationSettings = CalibrationSettings()


TEXTBOOK = Rules()
AUTO = Rules(
    preparation="mixed",
    metric="neg_log_loss",
    rows=2_000,
    ensemble_size=5,
    tol=0.03,
    steps=30,
    svm=SVMSettings(multiclass="ovr", huber_width=2.0, rebalancing=0.5, follows_noise=True, final_tol=None),
    sampling=Sampling(merges_repeats=True),
    calibration=CalibrationSettings(biases=True, in_fitness=True),
)
