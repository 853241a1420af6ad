"""An expansion on many series, laid out so that a row meets only the landmarks and the rows of its own series."""

from collections.abc import Mapping, Sequence

import numpy as np

from kernevo.data.features import Features
from kernevo.data.series import joint_codes, rows_by_code
from kernevo.kernels import Input, Kernel, Map
from kernevo.kernels.inputs import embed
from kernevo.kernels.pairs import embedded_gram
from kernevo.kernels.products import sum_of
from kernevo.kernels.series_atoms import shared_and_own, without_key
from kernevo.model.folding import weighted_terms
from kernevo.model.tiled_sum import TiledSum
from kernevo.runtime.machine import serial_blas


class SeriesSum:
    """The intercepts, plus each kernel's Gram matrix times its coefficients."""

    def __init__(
        self,
        support: Features,
        maps: Mapping[Input, Map],
        kernels: Sequence[tuple[Kernel, np.ndarray]],
        intercepts: np.ndarray,
        key: tuple[str, ...],
    ) -> None:
        self._maps = maps
        self._key = key
        self._own: list[tuple[Kernel, np.ndarray]] = []
        shared_terms = []
        for kernel, coefficients in kernels:
            shared, own = shared_and_own(kernel, key)
            if own:
                self._own.append((sum_of(without_key(term, key) for term in own), coefficients))
            if shared:
                pairs = weighted_terms(sum_of(shared).expression, 1.0)
                shared_terms += [(term, weight * coefficients) for term, weight in pairs]
        is_landmark = np.zeros(len(support), bool)
        for _, coefficients in shared_terms:
            is_landmark |= coefficients.any(axis=1)
        on_landmarks = [(term, coefficients[is_landmark]) for term, coefficients in shared_terms]
        self._shared = TiledSum(support[is_landmark], maps, on_landmarks, intercepts)
        self._spaces = list(dict.fromkeys(space for kernel, _ in self._own for space in kernel.spaces))
        self._support = embed(support, self._spaces, maps)
        self._rows = self._by_series(support) if self._own else {}

    def _by_series(self, features: Features) -> dict[bytes, np.ndarray]:
        names = features.coded(self._key)
        return {names[rows[0]].tobytes(): rows for rows in rows_by_code(joint_codes(names.T)).values()}

    def __call__(self, features: Features, threads: int, may_compile: bool) -> np.ndarray:
        values = self._shared(features, threads, may_compile)
        if not self._own or not len(features):
            return values
        embedded = embed(features, self._spaces, self._maps)
        with serial_blas():
            for name, rows in self._by_series(features).items():
                if name not in self._rows:
                    continue
                support = self._rows[name]
                for kernel, coefficients in self._own:
                    left = {space: embedded[space][rows] for space in kernel.spaces}
                    right = {space: self._support[space][support] for space in kernel.spaces}
                    gram = embedded_gram(kernel.expression, left, right, len(rows), len(support))
                    values[rows] += gram @ coefficients[support]
        return values
