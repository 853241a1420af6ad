"""The part of an ONNX graph that gives decision values: a Scan over blocks of rows, so that memory stays flat."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from kernevo.analysis.onnx.derived import derived_values
from kernevo.analysis.onnx.nodes import DOUBLE, Graph
from kernevo.data.features import BLUR, CANCELLATION, Block, Rows, dense, is_sparse
from kernevo.data.times import DAYS_OF_THE_CALENDAR, ROUNDING_OF_A_DATE
from kernevo.errors import InputError
from kernevo.kernels.derived import Derived
from kernevo.kernels.derived_input import DerivedColumns
from kernevo.kernels.expression import FUNCTIONS, LEAVES, Expression, mismatch_weights, summand
from kernevo.kernels.inputs import Codes, Input, OwnUnits, embed
from kernevo.kernels.series_atoms import Kinds, Sides
from kernevo.kernels.views import ColumnMap
from kernevo.model.fitted import Model
from kernevo.model.folding import Curves, has_curves, weighted_terms

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_OPERATORS = {"add": "Add", "multiply": "Mul", "divide": "Div"}
_BLOCK_CELLS = 2**16  # of the largest tensor, so that it stays in the processor's cache
_FEWEST_BLOCK_ROWS = 32  # unless the block would then exceed `_MOST_BLOCK_CELLS`
_MOST_BLOCK_CELLS = 2**23
_FEW_COLUMNS = 4  # up to here, squared distances are summed directly
_ROUNDING_OF_NORMS = 4e-15  # a squared distance below this share of the squared norm is only rounding
_LARGEST_DECAY_EXPONENT = 300.0  # the product of two such exponentials, or of one with a clipped row's, fits float64
_CLIPPED_DECAY_EXPONENT = 400.0


def encoded_width(model: Model) -> int:
    """The width of an encoded row: the matrix of `Features`, its codes and, for derived columns, its gaps."""
    encoder = model.encoder
    return encoder.width + len(encoder.levels) + (len(encoder.kept) if model.expansion.has_derived_columns else 0)


def decision_values(g: Graph, model: Model, rows: str) -> str:
    """Adds the nodes that score `rows` of the `encoded_width`. The last block is padded with zeros."""
    width = encoded_width(model)
    block = _BlockValues(Graph(g.names), model, width)
    count = g("Shape", rows, start=0, end=1)
    n_blocks = _parts(g, count, [block.most_rows])
    block_rows = _parts(g, count, n_blocks)
    spare_shape = g("Concat", g("Sub", g("Mul", n_blocks, block_rows), count), [width], axis=0)
    padded = g("Concat", rows, g("ConstantOfShape", spare_shape, value=numpy_helper.from_array(np.zeros(1))), axis=0)
    blocks = g("Reshape", padded, g("Concat", n_blocks, block_rows, [width], axis=0))
    values = g("Scan", blocks, body=block.body, num_scan_inputs=1)
    return g("Slice", g("Reshape", values, [-1, model.expansion.n_outputs]), [0], count, [0])


def _parts(g: Graph, count: str, size: str | list[int]) -> str:
    """count / size, rounded up, and at least 1."""
    return g("Max", g("Div", g("Sub", g("Add", count, size), [1]), size), [1])


class _BlockValues:
    """The decision values of a block of encoded rows. A kernel's values have shape (n_rows, n_support)."""

    def __init__(self, g: Graph, model: Model, width: int) -> None:
        expansion = model.expansion
        self.g = g
        self.model = model
        self.encoded = next(g.names)
        self.count = len(expansion.support)
        self.cells_a_row = max(self.count, width)
        self.support: dict[Input, Rows] = embed(expansion.support, expansion.spaces, expansion.maps)
        self.rows = {space: self._in_space(space) for space in self.support}
        self.values: dict[str, str] = {}
        self.n_rows = g("Shape", self.encoded, start=0, end=1)
        total = self._expanded(g.constant(expansion.intercepts), expansion.n_outputs)
        for member in expansion.members if self.count else ():
            for term, weight in weighted_terms(member.kernel.expression, member.weight):
                total = g("Add", total, self._times(term, weight * member.coefficients))
        inputs = [helper.make_tensor_value_info(self.encoded, DOUBLE, [None, width])]
        outputs = [helper.make_tensor_value_info(total, DOUBLE, [None, expansion.n_outputs])]
        self.body = g.finished("block", inputs, outputs)

    @property
    def most_rows(self) -> int:
        fewest = min(_FEWEST_BLOCK_ROWS, _MOST_BLOCK_CELLS // self.cells_a_row)
        return max(1, fewest, _BLOCK_CELLS // self.cells_a_row)

    def _holds(self, cells_a_row: int) -> None:
        self.cells_a_row = max(self.cells_a_row, cells_a_row)

    def _expanded(self, value: str, *shape: int) -> str:
        return self.g("Expand", value, self.g("Concat", self.n_rows, list(shape), axis=0))

    # The rows in each space.

    def _in_space(self, space: Input) -> str:
        rows = self._selected(space.origin)
        learned = self.model.expansion.maps.get(space)
        if not isinstance(learned, ColumnMap | None):
            raise InputError(f"ONNX has no form for the map {type(learned).__name__}, so nothing was written.")
        return self._embedded(rows, learned) if learned else rows

    def _selected(self, origin: Input) -> str:
        g = self.g
        support = self.model.expansion.support
        if isinstance(origin, Codes):
            return self._coded(support.coded_blocks(origin.columns), support.width)
        if isinstance(origin, Kinds):
            return self._kinds(origin, self._selected(OwnUnits(origin.columns)))
        if isinstance(origin, DerivedColumns):
            return g("Concat", *(part for name in origin.names for part in self._of_column(origin, name)), axis=1)
        selection = support.selection(origin.columns, isinstance(origin, OwnUnits))
        if selection is None:
            return g("Slice", self.encoded, [0], [support.width], [1])
        if not selection.places.size:
            return g("Mul", g("Gather", self.encoded, [0], axis=1), 0.0)
        return g(
            "Add", g("Mul", g("Gather", self.encoded, selection.places, axis=1), selection.scale), selection.centre
        )

    def _kinds(self, origin: Kinds, values: str) -> str:
        """The side of a step that each value is on, or the kind of each day, looked up in a full calendar cycle."""
        g = self.g
        if isinstance(origin, Sides):
            return g.real(g("Greater", values, origin.at))
        days = g("Cast", g("Floor", g("Add", values, ROUNDING_OF_A_DATE)), to=TensorProto.INT64)
        return g(
            "Gather", origin.of(np.arange(DAYS_OF_THE_CALENDAR, dtype=float)), g("Mod", days, DAYS_OF_THE_CALENDAR)
        )

    def _of_column(self, origin: DerivedColumns, name: str) -> list[str]:
        if not isinstance(name, Derived):
            return [self._selected(origin.plain(name))]
        values = derived_values(self.g, name, self._numbers)
        has_flag = origin.has_flag(name, self.model.expansion.support)
        return [values, self.g.real(self.g("IsNaN", values))] if has_flag else [values]

    def _numbers(self, name: str) -> str:
        """Adds the nodes that compute `Features.numbers`."""
        g = self.g
        encoder = self.model.encoder
        block = self.model.expansion.support.blocks[name]
        values = self._selected(OwnUnits((name,)))
        values = g("Where", g("Less", g("Abs", values), BLUR * abs(block.centre)), 0.0, values)
        gaps = g("Gather", self.encoded, [encoder.width + len(encoder.levels) + block.places[0]], axis=1)
        return g("Where", g("Greater", gaps, 0.0), np.nan, values)

    def _coded(self, blocks: Sequence[Block], first_code: int) -> str:
        """Adds the nodes that compute `Features.coded`. A number that never varied is 0."""
        places = [block.value_place if block.code_place is None else first_code + block.code_place for block in blocks]
        varies = np.array([place is not None for place in places], float)
        return self.g("Mul", self.g("Gather", self.encoded, [place or 0 for place in places], axis=1), varies)

    def _embedded(self, rows: str, learned: ColumnMap) -> str:
        g = self.g
        if learned.fill.size:
            rows = g("Where", g("IsNaN", rows), learned.fill, rows)
        if learned.warped.size:  # the first height, plus the part of each step that the value has climbed
            self._holds(learned.knots.size)
            gaps = np.diff(learned.knots)
            past = g("Sub", g("Gather", rows, learned.warped[:, None], axis=1), learned.knots[:, :-1])
            shares = g("Min", g("Max", g("Div", past, np.where(gaps > 0, gaps, 1)), 0.0), 1.0)
            climbed = g("ReduceSum", g("Mul", shares, np.diff(learned.heights)), [2], keepdims=0)
            places = np.arange(len(learned.centre))
            places[learned.warped] = len(places) + np.arange(len(learned.warped))
            rows = g("Gather", g("Concat", rows, g("Add", climbed, learned.heights[:, 0]), axis=1), places, axis=1)
        projecting = "Mul" if learned.projection.ndim == 1 else "MatMul"
        return g(projecting, g("Sub", rows, learned.centre), learned.projection)

    # The kernels.

    def _times(self, node: Expression, coefficients: np.ndarray) -> str:
        """The Gram matrix times `coefficients`."""
        g = self.g
        if node.op == "dot":
            return g("MatMul", self.rows[node.space], self.support[node.space].T @ coefficients)
        support = self.support.get(node.space)
        if isinstance(support, np.ndarray) and has_curves(node, support, coefficients):
            return self._curves(node, support, coefficients)
        gram = self._value(node, {})
        return g("MatMul", gram if any(node.leaves()) else self._expanded(gram, self.count), coefficients)

    def _curves(self, leaf: Expression, z: np.ndarray, coefficients: np.ndarray) -> str:
        """Adds the nodes that compute what `Curves` does, with a binary search for each cell's knots."""
        g = self.g
        is_flag = self._flags(leaf.space)
        flags, slopes, levels = self._lines_in_flags(leaf, is_flag, z[:, is_flag])
        total = g.constant(levels @ coefficients)
        if is_flag.any():
            total = g("Add", total, g("MatMul", flags, slopes @ coefficients))
        if is_flag.all():
            return total
        curves = Curves.of(z[:, ~is_flag], coefficients, leaf.value)
        self._holds(z.shape[1] * coefficients.shape[1])
        cells = g("Gather", self.rows[leaf.space], np.flatnonzero(~is_flag), axis=1)
        knots = g.constant(curves.knots)
        lower = g.constant(curves.starts[:-1])
        for step in 2 ** np.arange(int(np.diff(curves.starts).max()).bit_length())[::-1]:
            probes = g("Min", g("Add", lower, step), curves.starts[1:] - 2)
            lower = g("Where", g("Less", cells, g("Gather", knots, probes)), lower, probes)
        for places, sums in ((lower, curves.below), (g("Add", lower, 1), curves.above)):
            decays = g("Exp", g("Mul", g("Abs", g("Sub", cells, g("Gather", knots, places))), -curves.rate))
            heights = g("Mul", g("Unsqueeze", decays, [2]), g("Gather", sums, places))
            total = g("Add", total, g("ReduceSum", heights, [1], keepdims=0))
        return total

    def _value(self, node: Expression, columns: dict[str, str]) -> str:
        """The value of a node. Inside a sum over columns, `columns` has x and z, and the value has a column axis."""
        if node.op == "constant":
            return self.g.constant(node.value)
        if columns and node.op in LEAVES:
            return self.g("Unsqueeze", self._value(node, {}), [1])
        if columns:
            return self._operation(node, columns) if node.args else columns[node.op]
        if node.key not in self.values:
            self.values[node.key] = self._sum(node) if node.op in LEAVES else self._operation(node, {})
        return self.values[node.key]

    def _operation(self, node: Expression, columns: dict[str, str]) -> str:
        g = self.g
        first, *rest = [self._value(arg, columns) for arg in node.args]
        if node.op in FUNCTIONS:
            return g.function(node.op, first)
        if node.op == "power":
            return g("Mul", first, first) if node.value == 2 else g("Pow", first, node.value)
        if node.op == "ratio":
            return g("Where", g("Equal", rest[0], 0.0), 1.0, g("Div", first, rest[0]))
        for other in rest:
            first = g(_OPERATORS[node.op], first, other)
        return first

    def _sum(self, leaf: Expression) -> str:
        g = self.g
        x = self.rows[leaf.space]
        support = self.support[leaf.space]
        if is_sparse(support) and not leaf.is_nested:
            return self._sparse_sum(leaf, x, support)
        z = dense(support)
        if leaf.op == "dot":
            return g("MatMul", x, z.T)
        if leaf.op == "squared" and z.shape[1] > _FEW_COLUMNS:
            return self._squared_distances(x, z)
        is_flag = self._flags(leaf.space) if leaf.op in ("manhattan", "decay") else np.zeros(z.shape[1], bool)
        if not is_flag.any():
            return self._direct_sum(leaf, x, z)
        flags, slopes, levels = self._lines_in_flags(leaf, is_flag, z[:, is_flag])
        total = g("Add", g("MatMul", flags, slopes), levels)
        if not is_flag.all():
            others = g("Gather", x, np.flatnonzero(~is_flag), axis=1)
            total = g("Add", total, self._direct_sum(leaf, others, z[:, ~is_flag]))
        return g("Abs", total) if leaf.op == "manhattan" else total  # rounding may leave a 0 below 0

    def _squared_distances(self, x: str, z: np.ndarray) -> str:
        g = self.g
        centre = np.median(z, axis=0)
        x = g("Sub", x, centre)
        z = z - centre
        norms = g("ReduceSumSquare", x, axes=[1])
        lifted = np.vstack([-2 * z.T, np.ones(len(z)), np.square(z).sum(axis=1)])
        # Whatever lies within the rounding of the product is 0, since a square root would magnify it.
        lessened = g("Mul", norms, 1 - _ROUNDING_OF_NORMS)
        distances = g("MatMul", g("Concat", x, lessened, self._expanded(g.constant(1.0), 1), axis=1), lifted)
        return g("Max", distances, 0.0)

    def _encoded_places(self, space: Input) -> np.ndarray:
        support = self.model.expansion.support
        selection = support.selection(space.columns, isinstance(space.origin, OwnUnits))
        return np.arange(support.width) if selection is None else selection.places

    def _flags(self, space: Input) -> np.ndarray:
        """Marks the space's columns that each stand for one flag, of a level or of a gap."""
        learned = self.model.expansion.maps.get(space)
        places = self._encoded_places(space)
        if (
            isinstance(space.origin, Codes | DerivedColumns)
            or not places.size
            or (isinstance(learned, ColumnMap) and learned.projection.ndim > 1)
        ):
            return np.zeros(self.support[space].shape[1], bool)
        return places >= len(self.model.encoder.kept)

    def _lines_in_flags(
        self, leaf: Expression, is_flag: np.ndarray, z: np.ndarray
    ) -> tuple[str, np.ndarray, np.ndarray]:
        """A flag is 0 or 1, so its term is a straight line in it, and their sum is flags · slopes + levels."""
        if not is_flag.any():
            return "", np.empty((0, len(z))), np.zeros(len(z))
        ends = np.array([np.zeros(len(is_flag)), np.ones(len(is_flag))])
        if leaf.space.map_type:
            ends = dense(self.model.expansion.maps[leaf.space](ends))
        at_zero, at_one = (summand(leaf, end[is_flag], z) for end in ends)
        flags = self.g("Gather", self.encoded, self._encoded_places(leaf.space)[is_flag], axis=1)
        return flags, (at_one - at_zero).T, at_zero.sum(axis=1)

    def _direct_sum(self, leaf: Expression, x: str, z: np.ndarray) -> str:
        g = self.g
        self._holds(z.size)
        x = g("Unsqueeze", x, [2])
        weights = np.ones(z.shape[1])
        exponents = leaf.value * (z - z[0]).T
        if leaf.op == "mismatch":
            terms = g.real(g("Not", g("Equal", x, z.T)))
            weights = mismatch_weights(leaf, z.shape[1])
        elif leaf.op == "decay" and np.abs(exponents).max() < _LARGEST_DECAY_EXPONENT:
            terms = self._decays(g("Mul", g("Sub", x, z[0][:, None]), leaf.value), exponents)
        elif leaf.op in ("squared", "manhattan"):
            differences = g("Sub", x, z.T)
            terms = g("Mul", differences, differences) if leaf.op == "squared" else g("Abs", differences)
        else:
            terms = self._expanded(self._value(leaf.args[0], {"x": x, "z": g.constant(z.T)}), *z.T.shape)
        return g("MatMul", weights, terms)

    def _decays(self, u: str, v: np.ndarray) -> str:
        """exp(−|u − v|) is the lesser of eᵘe⁻ᵛ and e⁻ᵘeᵛ, so no pair needs an exponential of its own."""
        g = self.g
        exp_u = g("Exp", g("Min", g("Max", u, -_CLIPPED_DECAY_EXPONENT), _CLIPPED_DECAY_EXPONENT))
        return g("Min", g("Mul", exp_u, np.exp(-v)), g("Mul", g("Div", 1.0, exp_u), np.exp(v)))

    def _sparse_sum(self, leaf: Expression, x: str, support: "csr_array") -> str:
        """The sum against a row of zeros, corrected at each entry of each support vector."""
        g = self.g
        self._holds(support.nnz)
        zero = g.constant(0.0)
        alone = self._expanded(self._value(leaf.args[0], {"x": x, "z": zero}), support.shape[1])
        indices = g.constant(support.indices.astype(np.int64))
        paired = self._value(leaf.args[0], {"x": g("Gather", x, indices, axis=1), "z": g.constant(support.data)})
        owners = self._expanded(g.constant(np.repeat(np.arange(self.count), np.diff(support.indptr))), support.nnz)
        apart = g("ReduceSum", alone, [1])
        extra = g("Sub", paired, g("Gather", alone, indices, axis=1))
        total = g("ScatterElements", self._expanded(apart, self.count), owners, extra, axis=1, reduction="add")
        if leaf.op in ("squared", "manhattan"):  # equal rows, but for rounding
            total = g("Where", g("Less", total, g("Mul", apart, CANCELLATION)), zero, total)
        return total
