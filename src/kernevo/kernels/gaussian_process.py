"""A kernevo kernel in the form that scikit-learn's Gaussian processes take."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.gaussian_process.kernels import Hyperparameter
from sklearn.gaussian_process.kernels import Kernel as ScikitLearnKernel
from sklearn.utils import _safe_indexing, gen_batches

from kernevo.kernels.inputs import Input, OfFit
from kernevo.kernels.parameters import Parameter

_DIAGONAL_ROWS = 256  # at a time, so that a diagonal costs time in proportion to the rows


class Tunable(Protocol):
    """What is needed here of `kernevo.Kernel`, which imports this module."""

    @property
    def all_parameters(self) -> tuple[Parameter, ...]: ...
    @property
    def spaces(self) -> tuple[Input, ...]: ...
    @property
    def theta(self) -> np.ndarray: ...
    @property
    def bounds(self) -> np.ndarray: ...
    def with_theta(self, theta: ArrayLike) -> "Tunable": ...
    def gradient(self, A: Any, B: Any = None) -> np.ndarray: ...
    def __call__(self, A: Any, B: Any = None) -> np.ndarray: ...


class GaussianProcessKernel(ScikitLearnKernel):
    """What `Kernel.to_sklearn` returns. After a Gaussian process has tuned it, `kernel` is the tuned formula."""

    def __init__(self, kernel: Tunable) -> None:
        self.kernel = kernel

    @property
    def hyperparameters(self) -> list[Hyperparameter]:
        return [
            Hyperparameter(f"{parameter.name}_{index}", "numeric", np.exp(parameter.theta_bounds))
            for index, parameter in enumerate(self.kernel.all_parameters)
        ]

    @property
    def theta(self) -> np.ndarray:
        return self.kernel.theta

    @theta.setter
    def theta(self, theta: ArrayLike) -> None:
        self.kernel = self.kernel.with_theta(theta)

    @property
    def bounds(self) -> np.ndarray:
        return self.kernel.bounds

    @property
    def requires_vector_input(self) -> bool:
        """A model's kernel reads raw tables, so a Gaussian process must let their text and dates through."""
        return not any(isinstance(space, OfFit) for space in self.kernel.spaces)

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        if eval_gradient:
            return self.kernel(X, Y), self.kernel.gradient(X, Y)
        return self.kernel(X, Y)

    def diag(self, X: Any) -> np.ndarray:
        batches = gen_batches(np.shape(X)[0], _DIAGONAL_ROWS)
        return np.concatenate([self.kernel(_safe_indexing(X, rows)).diagonal() for rows in batches])

    def is_stationary(self) -> bool:
        """Always False, which promises scikit-learn nothing."""
        return False

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.kernel)

    def __repr__(self) -> str:
        return repr(self.kernel)
