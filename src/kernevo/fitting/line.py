"""A law as a model: a line in each of its summands, whose values are exactly the law's.

Nothing in it is centred, since a law's smallest values may be a tiny share of their mean.
"""

from dataclasses import replace

import numpy as np

from kernevo.kernels import Input, Kernel, Map
from kernevo.kernels.atoms import Linear
from kernevo.kernels.products import Product, sum_of
from kernevo.kernels.views import column_map
from kernevo.model.expansion import Expansion, Member
from kernevo.model.kept_features import without_cells
from kernevo.search.deriving.laws import Law
from kernevo.svm.data import TrainingData

_MOST_SUPPORT_VECTORS = 1_000  # a few would do for the line, but these also stand for the training rows in reasons


def kernel_of(law: Law) -> Kernel:
    return sum_of(Product(1, (Linear(columns=(summand,)),)) for summand in law.summands)


def expansion_of(law: Law, data: TrainingData, scale: float, C: float) -> Expansion:
    """An expansion whose decision values are the law's values divided by `scale`."""
    kernel = kernel_of(law)
    learner = data.learner()
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_MOST_SUPPORT_VECTORS])
    support = data.features[rows]
    maps: dict[Input, Map] = {}
    coordinates = []
    slopes = []
    intercept = law.intercept
    for space, coefficient in zip(kernel.spaces, law.coefficients, strict=True):
        selected = space.select(support)
        if space.map_type:
            learned = column_map(learner, space)
            maps[space] = replace(learned, centre=np.zeros_like(learned.centre))
            selected = maps[space](selected)
            unit = 1 / learned.projection[0]
        else:
            block = support.blocks[space.columns[0]]
            unit = block.scale
            intercept += coefficient * block.centre
        coordinates.append(selected)
        slopes += [coefficient * unit, *[0.0] * (selected.shape[1] - 1)]  # a missing flag has no slope
    coefficients = np.linalg.lstsq(np.hstack(coordinates).T, np.array(slopes) / scale, rcond=None)[0]
    member = Member(kernel, C, 1.0, coefficients[:, None], np.array([intercept / scale]))
    return Expansion(
        without_cells(support, ()), maps, (member,), None if data.row_numbers is None else data.row_numbers[rows]
    )
