"""The course of an outcome along one number, in words: which way it goes, how far, and where it is steep."""

from itertools import pairwise

import numpy as np

from kernevo.analysis.terms.outcomes import Outcomes
from kernevo.analysis.terms.scales import Scale

# Of the curve's whole swing: a smaller wiggle is no change of direction, and a larger one is worth a clause.
_LEAST_TURN = 0.2
_WIDE_TURN = 0.4
_MOST_RUNS = 3
_LEAST_BEND = 0.1  # of a run's rise, by which it strays from the straight line between its ends
_FLAT = 0.08  # of that rise


def turning_points(heights: np.ndarray, least_turn: float = _LEAST_TURN) -> list[int]:
    """The indices of a curve's troughs and peaks, in order. A curve that never turns has two."""
    least = least_turn * np.ptp(heights)
    second = int(np.argmax(np.maximum.accumulate(heights) - np.minimum.accumulate(heights) > least))
    direction = np.sign(heights[second] - heights[0])
    points = [int((direction * heights[: second + 1]).argmin()), second]
    for place in range(second + 1, len(heights)):
        change = direction * (heights[place] - heights[points[-1]])
        if change > 0:
            points[-1] = place
        elif change < -least:
            points.append(place)
            direction = -direction
    return points


def verb_of(before: float, after: float) -> str:
    return "rises" if after > before else "falls"


def course_text(points: np.ndarray, heights: np.ndarray, scale: Scale, outcomes: Outcomes) -> str:
    """What follows the subject, as in "falls from 52% to 11% between 1 and 72, steeply up to 10 and then slowly"."""
    turns = turning_points(heights)
    if len(turns) == 2:
        return _one_way_text(points, heights, scale, outcomes)
    wide_turns = turning_points(heights, _WIDE_TURN)
    if len(wide_turns) - 1 > _MOST_RUNS:
        return f"swings up and down, {outcomes.move(heights.min(), heights.max())}"
    if len(turns) == 3 or len(turns) == len(wide_turns):
        return _runs_text(points[turns], heights[turns], scale, outcomes)
    return _runs_text(points[wide_turns], heights[wide_turns], scale, outcomes) + ", with smaller swings"


def _runs_text(points: np.ndarray, heights: np.ndarray, scale: Scale, outcomes: Outcomes) -> str:
    """Describes the rise or fall from each of these points to the next."""
    clauses: list[str] = []
    for end, (before, after) in zip(points[1:], pairwise(heights), strict=True):
        reach = "up to" if clauses else f"between {scale.text(points[0])} and"
        clauses.append(f"{verb_of(before, after)} {outcomes.move(before, after)} {reach} {scale.text(end)}")
    return ", then ".join(clauses)


def _one_way_text(points: np.ndarray, heights: np.ndarray, scale: Scale, outcomes: Outcomes) -> str:
    whole = _runs_text(points[[0, -1]], heights[[0, -1]], scale, outcomes)
    if bend := _bend_text(points, heights, scale):
        return f"{whole}, {bend}"
    if outcomes.is_chance:
        return whole
    step, step_text = scale.step()
    change = step * (heights[-1] - heights[0]) / (points[-1] - points[0])
    return f"{verb_of(heights[0], heights[-1])} steadily, by about {outcomes.size(change)} {step_text}"


def _bend_text(points: np.ndarray, heights: np.ndarray, scale: Scale) -> str:
    """Says where a curve that never turns is steep, by where it lies farthest above and below its chord."""
    progress = (heights - heights[0]) / (heights[-1] - heights[0])
    lead = progress - (points - points[0]) / (points[-1] - points[0])
    ahead, behind = lead.argmax(), lead.argmin()
    is_ahead, is_behind = lead[ahead] > _LEAST_BEND, lead[behind] < -_LEAST_BEND
    first, second = (scale.text(points[place]) for place in (behind, ahead))
    if is_ahead and is_behind and behind > ahead:
        return f"least between {second} and {first}"
    if is_ahead and is_behind:
        return f"mostly near {first}" if first == second else f"mostly between {first} and {second}"
    if is_ahead:
        return f"steeply up to {second} and then {'hardly at all' if progress[ahead] > 1 - _FLAT else 'slowly'}"
    if is_behind:
        return f"{'hardly at all' if progress[behind] < _FLAT else 'slowly'} up to {first} and then steeply"
    return ""
