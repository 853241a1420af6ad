"""A fitted model as an ONNX graph, built from double-precision primitives.

The kernel part is a Scan over rows, so memory stays flat and a row's result cannot depend on its batch.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from kernevo.features import Block, Rows, dense, is_sparse
from kernevo.kernels import Embedding, Space
from kernevo.kernels.expression import FUNCTIONS, LEAVES, Expression, mismatch_weights
from kernevo.kernels.spaces import embed
from kernevo.model.expansion import Expansion
from kernevo.model.heads import ClassHead, ValueHead, pair_signs
from kernevo.model.onnx_spellings import listed_spellings
from kernevo.model.parts import ModelParts
from kernevo.model.transforms import Transform
from kernevo.tables.levels import Levels

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DOUBLE = TensorProto.DOUBLE
_ML = "ai.onnx.ml"
_OPERATORS = {"add": "Add", "multiply": "Mul", "divide": "Div"}
_ROUNDING = 1e-13  # of a sparse distance's parts, below which two rows are equal


class _Graph:
    """Calling it adds a node and gives the name of its output. An argument that is not a name becomes a constant."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self.names)))
        return str(self.constants[-1].name)

    def __call__(self, op: str, *inputs: Any, out: str | None = None, **attributes: Any) -> str:
        out = out or next(self.names)
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op, names, [out], **attributes))
        return out

    def real(self, flags: str) -> str:
        return self("Cast", flags, to=_DOUBLE)

    def finished(self, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self.nodes, name, inputs, outputs, self.constants)


def onnx_model(model: ModelParts) -> ModelProto:
    prefix = "k"
    while any(column.name.startswith(prefix) for column in model.schema.used):
        prefix += "/"
    graph = _Graph(f"{prefix}{k}" for k in count())
    inputs = [
        helper.make_tensor_value_info(c.name, _DOUBLE if c.is_numeric else TensorProto.STRING, ["N"])
        for c in model.schema.used
    ] or [helper.make_tensor_value_info("X", _DOUBLE, ["N", model.schema.width])]
    width = model.encoder.width + len(model.encoder.levels)
    body = _Row(_Graph(graph.names), model.expansion, width).body
    outputs = _outputs(graph, model, _scanned(graph, _encoded(graph, model), body, width))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_ML, 2)]
    return helper.make_model(
        graph.finished("kernevo", inputs, outputs), opset_imports=opsets, ir_version=8, producer_name="kernevo"
    )


def _scanned(g: _Graph, rows: str, body: GraphProto, width: int) -> str:
    """The body's values for each row. onnxruntime cannot Scan no rows, so an empty batch gets a spare one."""
    count = g("Shape", rows, start=0, end=1)
    spare = g("Slice", np.zeros((1, width)), g("Min", count, [1]), [1], [0])
    values = g("Scan", g("Concat", rows, spare, axis=0), body=body, num_scan_inputs=1)
    return g("Slice", values, [0], count, [0])


def _encoded(g: _Graph, model: ModelParts) -> str:
    """The matrix of `Features`, followed by the codes."""
    encoder = model.encoder
    parts = []
    if encoder.kept.size or encoder.flagged.size:
        numbers = "X"
        if model.schema.columns:
            numbers = g("Concat", *(g("Unsqueeze", name, [1]) for name in model.schema.numeric), axis=1)
        numbers = g("Where", g("Less", g("Abs", numbers), np.inf), numbers, np.nan)  # an infinity is missing
        if encoder.fences:
            numbers = _fenced(g, numbers, model)
        waves = []
        for wave in encoder.waves:
            seconds = g("Gather", numbers, [model.schema.numeric.index(wave.column)], axis=1)
            waves.append(g("Sin", g("Add", g("Mul", seconds, 2 * np.pi / wave.period), wave.phase)))
        numbers = g("Concat", numbers, *waves, axis=1)
        if encoder.kept.size:
            kept = g("Gather", numbers, encoder.kept, axis=1)
            filled = g("Where", g("IsNaN", kept), encoder.fill, kept)
            parts.append(g("Div", g("Sub", filled, encoder.centre), encoder.scale))
        if encoder.flagged.size:
            parts.append(g.real(g("IsNaN", g("Gather", numbers, encoder.flagged, axis=1))))
    variants = {column.name: column.variants for column in model.schema.used}
    coded = model.expansion.coded_places()
    codes = [_codes(g, levels, variants[levels.column], place in coded) for place, levels in enumerate(encoder.levels)]
    parts += [_flags(g, own, levels) for own, levels in zip(codes, encoder.levels, strict=True)]
    return g("Concat", *parts, *codes, axis=1)


def _fenced(g: _Graph, numbers: str, model: ModelParts) -> str:
    """An outlier is missing."""
    low = np.full(len(model.schema.numeric), -np.inf)
    high = np.full(len(model.schema.numeric), np.inf)
    for place, fence in model.encoder.fences.items():
        low[place] = fence.low
        high[place] = fence.high
    return g("Where", g("Or", g("Less", numbers, low), g("Greater", numbers, high)), np.nan, numbers)


def _codes(g: _Graph, levels: Levels, variants: Sequence[str], tells_pooled_apart: bool) -> str:
    codes = listed_spellings(levels, variants, tells_pooled_apart)
    code = g(
        "LabelEncoder",
        levels.column,
        domain=_ML,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1,
    )
    return g.real(g("Unsqueeze", code, [1]))


def _flags(g: _Graph, codes: str, levels: Levels) -> str:
    pooled_place = float(len(levels.kept))
    places = g("Where", g("Less", codes, 0.0), pooled_place, g("Min", codes, pooled_place))
    return g.real(g("Equal", places, np.arange(levels.width, dtype=float)))


class _Row:
    """The decision values of one encoded row."""

    def __init__(self, g: _Graph, expansion: Expansion, width: int) -> None:
        row = next(g.names)
        self.g = g
        self.count = len(expansion.support)
        self.support: dict[Space, Rows] = embed(expansion.support, expansion.spaces, expansion.embeddings)
        self.rows = {space: self._in_space(row, space, expansion) for space in self.support}
        self.dense: dict[Space, str] = {}
        self.sums: dict[str, str] = {}
        total = g("Identity", sum(member.weight * member.intercepts for member in expansion.members))
        for member in expansion.members if self.count else ():
            column = g("Expand", self._value(member.kernel.expression, {}), [self.count, 1])
            total = g("Add", total, g("MatMul", g("Reshape", column, [-1]), member.weight * member.coefficients))
        inputs = [helper.make_tensor_value_info(row, _DOUBLE, [width])]
        self.body = g.finished("row", inputs, [helper.make_tensor_value_info(total, _DOUBLE, [expansion.n_outputs])])

    def _in_space(self, row: str, space: Space, expansion: Expansion) -> str:
        g = self.g
        support = expansion.support
        selection = support.selection(space.columns, space.in_own_units)
        if space.as_codes:
            row = self._coded(row, support.coded_blocks(space.columns), support.width)
        elif selection is None:
            row = g("Slice", row, [0], [support.width])
        elif selection.places.size:
            row = g("Add", g("Mul", g("Gather", row, selection.places), selection.scale), selection.centre)
        else:
            row = g.constant(np.zeros(1))
        embedding = expansion.embeddings.get(space)
        return self._embedded(row, embedding) if isinstance(embedding, Embedding) else row

    def _coded(self, row: str, blocks: Sequence[Block], first_code: int) -> str:
        """As `Features.coded`. A number that never varied is 0."""
        places = [block.value_place if block.code_place is None else first_code + block.code_place for block in blocks]
        varies = np.array([place is not None for place in places], float)
        return self.g("Mul", self.g("Gather", row, [place or 0 for place in places]), varies)

    def _embedded(self, row: str, embedding: Embedding) -> str:
        g = self.g
        if embedding.warped.size:  # the first height, plus the part of each step that the value has climbed
            gaps = np.diff(embedding.knots)
            past = g("Sub", g("Gather", row, embedding.warped[:, None]), embedding.knots[:, :-1])
            shares = g("Min", g("Max", g("Div", past, np.where(gaps > 0, gaps, 1)), 0.0), 1.0)
            climbed = g("ReduceSum", g("Mul", shares, np.diff(embedding.heights)), [1], keepdims=0)
            row = g("ScatterElements", row, embedding.warped, g("Add", climbed, embedding.heights[:, 0]))
        projecting = "Mul" if embedding.projection.ndim == 1 else "MatMul"
        return g(projecting, g("Sub", row, embedding.centre), embedding.projection)

    def _value(self, node: Expression, columns: dict[str, str]) -> str:
        """A column with a value for each support vector. Inside a sum, `columns` has x and z."""
        g = self.g
        if node.op == "constant":
            return g.constant(node.value)
        if node.op in LEAVES:
            if node.key not in self.sums:
                self.sums[node.key] = self._sum(node)
            return self.sums[node.key]
        if not node.args:
            return columns[node.op]
        first, *rest = [self._value(arg, columns) for arg in node.args]
        if node.op == "cos":  # older onnxruntimes have a double-precision sine only
            half = g("Sin", g("Mul", first, 0.5))
            return g("Sub", 1.0, g("Mul", g("Mul", half, half), 2.0))
        if node.op in FUNCTIONS:
            return g(node.op.capitalize(), first)
        if node.op == "power":
            return g("Pow", first, node.value)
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
        if leaf.space not in self.dense:
            self.dense[leaf.space] = g.constant(dense(support))
        z = self.dense[leaf.space]
        if leaf.op == "dot":
            return g("MatMul", z, g("Unsqueeze", x, [1]))
        if leaf.op == "mismatch":
            return g("MatMul", g.real(g("Not", g("Equal", z, x))), mismatch_weights(leaf, support.shape[1])[:, None])
        if leaf.op in ("squared", "manhattan"):
            return g("ReduceSumSquare" if leaf.op == "squared" else "ReduceL1", g("Sub", z, x), axes=[1])
        return g("ReduceSum", g("Expand", self._value(leaf.args[0], {"x": x, "z": z}), support.shape), [1])

    def _sparse_sum(self, leaf: Expression, x: str, support: "csr_array") -> str:
        """The sum against a row of zeros, corrected at each entry of each support vector."""
        g = self.g
        zero = g.constant(0.0)
        alone = g("Expand", self._value(leaf.args[0], {"x": x, "z": zero}), [support.shape[1]])
        indices = g.constant(support.indices.astype(np.int64))
        paired = self._value(leaf.args[0], {"x": g("Gather", x, indices), "z": g.constant(support.data)})
        owners = np.repeat(np.arange(self.count), np.diff(support.indptr))
        apart = g("ReduceSum", alone)
        extra = g("Sub", paired, g("Gather", alone, indices))
        total = g("ScatterElements", g("Expand", apart, [self.count]), owners, extra, reduction="add")
        if leaf.op in ("squared", "manhattan"):  # equal rows, but for rounding
            total = g("Where", g("Less", total, g("Mul", apart, _ROUNDING)), zero, total)
        return g("Unsqueeze", total, [1])


def _outputs(g: _Graph, model: ModelParts, values: str) -> list[ValueInfoProto]:
    head = model.head
    if not isinstance(head, ClassHead):
        g("Identity", _predicted_values(g, head, values), out="prediction")
        return [helper.make_tensor_value_info("prediction", _DOUBLE, ["N"])]
    classes = len(head.classes)
    if classes == 2:
        values = g("Mul", values, [-0.5, 0.5])
    elif head.pairwise:
        signs = pair_signs(classes)
        margins = g("MatMul", values, signs)
        votes = g("Add", g("MatMul", g.real(g("Greater", values, 0.0)), signs), (signs < 0).sum(axis=0).astype(float))
        values = g("Add", votes, g("Div", margins, g("Mul", g("Add", g("Abs", margins), 1.0), 3.0)))
    logits = g("Add", g("Mul", values, head.slope), head.biases)
    g("Softmax", logits, axis=1, out="probabilities")
    labels = onnx_labels(head)
    g("Gather", labels, g("ArgMax", g("Add", logits, head.offsets), axis=1, keepdims=0), out="prediction")
    return [
        helper.make_tensor_value_info("prediction", helper.np_dtype_to_tensor_dtype(labels.dtype), ["N"]),
        helper.make_tensor_value_info("probabilities", _DOUBLE, ["N", classes]),
    ]


def _predicted_values(g: _Graph, head: ValueHead, values: str) -> str:
    learned = g("Add", g("Mul", g("Reshape", values, [-1]), head.scale), head.centre)
    if head.transform is None:
        return learned
    within = g("Min", learned, head.transform.top(head.largest))
    if head.transform is Transform.LOG:
        curve = g("Exp", within)
    else:
        root = g("Max", within, 0.0)
        curve = g("Mul", root, root)
    tangent = g("Mul", g("Sub", learned, within), head.transform.inverse_slope(head.largest))
    return g("Mul", g("Add", g("Add", curve, tangent), head.smearing_offset), head.smearing_factor)


def onnx_labels(head: ClassHead) -> np.ndarray:
    labels = np.array(head.classes.tolist())
    return labels if labels.dtype.kind in "bif" else np.array([str(label) for label in head.classes], dtype=object)
