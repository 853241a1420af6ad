"""Blending candidates by greedy forward selection on their held-out values (Caruana and others, 2004)."""

from collections.abc import Sequence

import numpy as np

from kernevo.model.heads import class_scores
from kernevo.svm.calibration import fit_softmax
from kernevo.svm.problems import Sample
from kernevo.svm.stopping import Stop

_ROUNDS_A_MEMBER = 2


def blend_weights(
    values: Sequence[np.ndarray], held: Sample, pairwise: bool, most: int, stop: Stop | None = None
) -> np.ndarray:
    """A weight for each candidate's decision values. They sum to 1, and at most `most` are not 0.

    It starts from the first candidate, and goes by log loss or squared error, which are smooth whatever the metric.
    Once `stop` is set, the best weights so far stand.
    """
    share, slopes = held.weight / held.weight.sum(), np.ones(len(values))
    if held.classes:
        outputs = []
        for k, candidate in enumerate(values):
            if stop and stop.is_set:
                return np.eye(len(values))[0]
            scores = class_scores(candidate, held.classes, pairwise)
            slopes[k], biases, _ = fit_softmax(scores, held.y, held.weight)
            outputs.append((slopes[k] * scores + biases).T)
        logits = np.array(outputs)
        # Measured from the true class's logit, the log loss is the log of a sum of exponentials.
        errors = (logits - logits[:, held.y, np.arange(len(held))][:, None]).astype(np.float32)
    else:
        errors = np.array([candidate.T - held.y for candidate in values])

    def losses(mixed: np.ndarray) -> np.ndarray:
        each = np.log(np.exp(np.minimum(mixed, 60)).sum(axis=1)) if held.classes else np.square(mixed[:, 0])
        return np.asarray(each @ share)

    counts, total = np.eye(len(values))[0], errors[0].copy()
    best, least = counts.copy(), losses(total[None])[0]
    for size in range(2, _ROUNDS_A_MEMBER * most + 1):
        if stop and stop.is_set:
            break
        allowed = np.flatnonzero((counts > 0) | (np.count_nonzero(counts) < most))
        tried = losses((total + errors[allowed]) / size)
        chosen = allowed[tried.argmin()]
        counts[chosen] += 1
        total += errors[chosen]
        if tried.min() < least * (1 - 1e-4):
            best, least = counts.copy(), tried.min()
    return np.asarray(best * slopes / (best @ slopes))
