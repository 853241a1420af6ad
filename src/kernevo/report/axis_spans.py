"""The least that an axis spans, so that a difference too small to matter does not fill its chart."""

_LEAST_SPAN_OF_A_SHARE = 0.1  # ten points of accuracy, say
_LEAST_RELATIVE_SPAN = 0.25  # of a score in units of its own, such as an error
_SHARES = ("accuracy", "g_mean", "f1", "balanced_accuracy", "roc_auc", "r2")
_MARGIN = 0.04  # of the span, so that a marker at a bound is whole


def widened(low: float, high: float, least_span: float) -> tuple[float, float]:
    """The range, stretched evenly at both ends if it is narrower than `least_span`."""
    shortfall = max(0.0, least_span - (high - low))
    return low - shortfall / 2, high + shortfall / 2


def score_limits(low: float, high: float, metric: str) -> tuple[float, float]:
    """The limits of an axis that has to show this range of a metric's scores."""
    if metric not in _SHARES:
        return widened(low, high, _LEAST_RELATIVE_SPAN * max(abs(low), abs(high)))
    low, high = widened(low, high, _LEAST_SPAN_OF_A_SHARE)
    excess = max(0.0, high - 1 - _MARGIN * (high - low))
    return low - excess, high - excess
