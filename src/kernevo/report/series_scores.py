"""Each series' held-out error, beside that of its own seasonal-naive forecast."""

from dataclasses import dataclass

import numpy as np

from kernevo.report.scores import Outcome


@dataclass(frozen=True, eq=False)
class SeriesScores:
    """The mean absolute errors of the series with these `codes`."""

    codes: np.ndarray
    errors: np.ndarray
    naive_errors: np.ndarray

    @classmethod
    def of(cls, places: np.ndarray, own: Outcome, naive: Outcome) -> "SeriesScores":
        """Scores each series. `places` has each test row's series; a new one is −1, and is left out."""
        rows = np.flatnonzero((places >= 0) & (own.weight > 0))
        codes, owners = np.unique(places[rows], return_inverse=True)

        def errors_of(outcome: Outcome) -> np.ndarray:
            sums = np.bincount(owners, (own.weight * np.abs(outcome.predicted - outcome.truth))[rows])
            return np.asarray(sums / np.bincount(owners, own.weight[rows]))

        return cls(codes, errors_of(own), errors_of(naive))

    @property
    def ratios(self) -> np.ndarray:
        """Each series' error over its naive error. Equal errors have the ratio 1, even if they are 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.isclose(self.errors, self.naive_errors, atol=0), 1, self.errors / self.naive_errors)

    def as_dict(self) -> dict[str, float | None]:
        median = float(np.median(self.ratios)) if len(self.codes) else np.nan
        return {
            "series": len(self.codes),
            "better_than_seasonal_naive": int(np.count_nonzero(self.ratios < 1)),
            "median_error_ratio": median if np.isfinite(median) else None,
        }

    @property
    def summary(self) -> str:
        if not len(self.codes):
            return ""
        return (
            f"It has a lower MAE than the series' own seasonal-naive forecast in {np.count_nonzero(self.ratios < 1):,} "
            f"of {len(self.codes):,} series. The median series has {np.median(self.ratios):.2g} times that "
            "forecast's MAE."
        )
