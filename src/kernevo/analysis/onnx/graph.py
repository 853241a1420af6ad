"""A fitted model as an ONNX graph, built from double-precision primitives."""

from functools import partial, reduce
from itertools import count

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from kernevo.analysis.columns import SeenColumns
from kernevo.analysis.onnx.kernels import decision_values, encoded_width
from kernevo.analysis.onnx.nodes import DOUBLE, Graph
from kernevo.analysis.onnx.spellings import listed_spellings
from kernevo.data.times import SECONDS_A_YEAR
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead, ValueHead, pair_signs
from kernevo.model.series import ALWAYS
from kernevo.model.transforms import Transform
from kernevo.tables.columns.column import Column
from kernevo.tables.columns.zones import clock_changes
from kernevo.tables.encoding.levels import Levels
from kernevo.tables.encoding.outliers import STAND_INS, Spans

_ML = "ai.onnx.ml"
_YEARS_AHEAD = 30


def onnx_model(model: Model) -> ModelProto:
    prefix = "k"
    while any(column.name.startswith(prefix) for column in model.schema.used):
        prefix += "/"
    graph = Graph(f"{prefix}{k}" for k in count())
    inputs = [_input(column, is_optional=column.name in model.unread) for column in model.schema.used]
    inputs = inputs or [helper.make_tensor_value_info("X", DOUBLE, ["N", model.schema.width])]
    outputs = _outputs(graph, model, _encoded(graph, model))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_ML, 2)]
    return helper.make_model(
        graph.finished("kernevo", inputs, outputs), opset_imports=opsets, ir_version=8, producer_name="kernevo"
    )


def _input(column: Column, is_optional: bool) -> ValueInfoProto:
    """Declares a column's input. An optional one feeds no node, and exists so that a caller may give every column."""
    tensor = helper.make_tensor_type_proto(DOUBLE if column.is_numeric else TensorProto.STRING, ["N"])
    return helper.make_value_info(column.name, helper.make_optional_type_proto(tensor) if is_optional else tensor)


def _filled(g: Graph, model: Model, value: float) -> str:
    """A constant that stands in for an unread column, in shape [N]."""
    first = next(column for column in model.schema.used if column.name not in model.unread)
    return g("Expand", value, g("Shape", first.name))


def _encoded(g: Graph, model: Model) -> str:
    """The matrix of `Features`, followed by the codes; and, for derived columns, by the numbers' gaps."""
    encoder = model.encoder
    parts = []
    gaps = []
    if encoder.kept.size or encoder.flagged.size:
        numbers = "X"
        if model.schema.columns:
            columns = [_filled(g, model, np.nan) if name in model.unread else name for name in model.schema.numeric]
            numbers = g("Concat", *(g("Unsqueeze", column, [1]) for column in columns), axis=1)
        numbers = g("Where", g("Less", g("Abs", numbers), np.inf), numbers, np.nan)  # an infinity is missing
        if encoder.fences:
            numbers = _fenced(g, numbers, model)
        if encoder.spans is not None:
            numbers = _without_slips(g, numbers, encoder.spans)
        if encoder.local_time:
            numbers = _in_local_time(g, numbers, model, encoder.local_time)
        waves = []
        for wave in encoder.waves:
            seconds = g("Gather", numbers, [model.schema.numeric.index(wave.column)], axis=1)
            waves.append(g("Sin", g("Add", g("Mul", seconds, 2 * np.pi / wave.period), wave.phase)))
        numbers = g("Concat", numbers, *waves, axis=1)
        if encoder.kept.size:
            kept = g("Gather", numbers, encoder.kept, axis=1)
            if model.expansion.has_derived_columns:
                gaps = [g("Mul", g.real(g("IsNaN", kept)), encoder.leaves_gaps.astype(float))]
            filled = g("Where", g("IsNaN", kept), encoder.fill, kept)
            parts.append(g("Div", g("Sub", filled, encoder.centre), encoder.scale))
        if encoder.flagged.size:
            parts.append(g.real(g("IsNaN", g("Gather", numbers, encoder.flagged, axis=1))))
    variants = {column.name: column.variants for column in model.schema.used}
    coded = model.expansion.coded_places()
    is_seen = SeenColumns.of(model).of_codes >= 0
    codes = []
    for place, levels in enumerate(encoder.levels):
        if levels.column in model.unread:
            codes.append(g("Unsqueeze", _filled(g, model, -1.0), [1]))
            continue
        spellings = listed_spellings(levels, variants[levels.column], place in coded) if is_seen[place] else {}
        codes.append(_codes(g, levels, spellings))
    parts += [_flags(g, own, levels) for own, levels in zip(codes, encoder.levels, strict=True)]
    return g("Concat", *parts, *codes, *gaps, axis=1)


def _values(g: Graph, model: Model, rows: str) -> str:
    """The decision values, which go on in a straight line past the model's edges."""
    edges = model.expansion.edges
    if edges is None:
        return decision_values(g, model, rows)
    ends = np.array([[-np.inf], [np.inf]]).repeat(encoded_width(model), axis=1)
    ends[:, edges.places] = edges.ends
    within = g("Min", g("Max", rows, ends[0]), ends[1])
    excess = g("Gather", g("Sub", rows, within), edges.places, axis=1)
    below = g("MatMul", g("Min", excess, 0.0), edges.slopes[0])
    above = g("MatMul", g("Max", excess, 0.0), edges.slopes[1])
    return g("Add", decision_values(g, model, within), g("Add", below, above))


def _in_local_time(g: Graph, numbers: str, model: Model, name: str) -> str:
    """Shifts a column to local time, using every change of the clocks from the first training row to long after."""
    assert model.ranges is not None
    place = model.schema.numeric_places[name]
    first, last = model.ranges.low[place] - SECONDS_A_YEAR, model.ranges.high[place] + _YEARS_AHEAD * SECONDS_A_YEAR
    offset, moments, changes = clock_changes(model.schema.column(name).zone, first, last)
    has_changed = g.real(g("GreaterOrEqual", g("Gather", numbers, [place], axis=1), np.r_[-np.inf, moments]))
    offsets = g("MatMul", has_changed, np.r_[offset, changes][:, None])
    return g("Add", numbers, g("Mul", offsets, np.eye(len(model.schema.numeric))[place]))


def _fenced(g: Graph, numbers: str, model: Model) -> str:
    """Replaces the numbers outside the encoder's fences by NaN."""
    low = np.full(len(model.schema.numeric), -np.inf)
    high = np.full(len(model.schema.numeric), np.inf)
    for place, fence in model.encoder.fences.items():
        low[place] = fence.low
        high[place] = fence.high
    return g("Where", g("Or", g("Less", numbers, low), g("Greater", numbers, high)), np.nan, numbers)


def _without_slips(g: Graph, numbers: str, spans: Spans) -> str:
    distances = g("Abs", g("Sub", numbers, spans.middle))
    is_stand_in = reduce(partial(g, "Or"), (g("Equal", numbers, float(value)) for value in STAND_INS))
    reach = g("Where", is_stand_in, spans.reach(of_stand_ins=True), spans.reach())
    return g("Where", g("Greater", distances, reach), np.nan, numbers)


def _codes(g: Graph, levels: Levels, codes: dict[str, int]) -> str:
    """Looks up a category's text among the spellings in `codes`. Any other text gets −1."""
    codes = codes or {"": -1}  # the operator needs a key
    code = g(
        "LabelEncoder",
        levels.column,
        domain=_ML,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1,
    )
    return g.real(g("Unsqueeze", code, [1]))


def _flags(g: Graph, codes: str, levels: Levels) -> str:
    pooled_place = float(len(levels.kept))
    places = g("Where", g("Less", codes, 0.0), pooled_place, g("Min", codes, pooled_place))
    return g.real(g("Equal", places, np.arange(levels.width, dtype=float)))


def _outputs(g: Graph, model: Model, rows: str) -> list[ValueInfoProto]:
    head = model.head
    values = _values(g, model, rows)
    if not isinstance(head, ClassHead):
        rates = g("Max", _predicted_values(g, head, values), 0.0 if head.stops_at_zero else -np.inf)
        g("Mul", g("Mul", rates, _sizes(g, model, rows)), _exposures(g, model), out="prediction")
        return [helper.make_tensor_value_info("prediction", DOUBLE, ["N"])]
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
        helper.make_tensor_value_info("probabilities", DOUBLE, ["N", classes]),
    ]


def _sizes(g: Graph, model: Model, rows: str) -> str | float:
    """The size of each row's series. The key's codes are read as the digits of one number, which is looked up."""
    series = model.scaled_series
    if series is None:
        return 1.0
    encoder = model.encoder
    places = [place for place, levels in enumerate(encoder.levels) if levels.column in model.expansion.key]
    powers = np.cumprod([1.0, *(len(encoder.levels[place].codes) + 1 for place in places[:-1])])
    digits = g("Add", g("Gather", rows, encoder.width + np.array(places), axis=1), 1.0)
    numbers = g(
        "LabelEncoder",
        g("Cast", g("MatMul", digits, powers), to=TensorProto.INT64),
        domain=_ML,
        keys_int64s=((series.names + 1) @ powers.astype(np.int64)).tolist(),
        values_int64s=list(range(len(series))),
        default_int64=-1,
    )
    opens, closes = (g("Gather", ends, numbers) for ends in np.vstack([series.lives, [-ALWAYS, ALWAYS]]).T)
    name = model.schema.numeric[model.time.place]
    times = g("Where", g("IsNaN", name), ALWAYS, name)
    is_shut = g("Or", g("Less", times, opens), g("Greater", times, closes))
    return g("Where", is_shut, 0.0, g("Gather", np.r_[series.sizes, series.usual_size], numbers))


def _exposures(g: Graph, model: Model) -> str | float:
    """A graph cannot refuse a row, so one whose exposure is not above 0 gets NaN."""
    exposures = model.schema.exposure
    if exposures is None:
        return 1.0
    if not model.schema.columns:
        exposures = g("Reshape", g("Gather", "X", [model.schema.exposure_place], axis=1), [-1])
    return g("Where", g("Greater", exposures, 0.0), exposures, np.nan)


def _predicted_values(g: Graph, head: ValueHead, values: str) -> str:
    learned = g(
        "Add", g("Mul", g("Reshape", values, [-1]), head.slope * head.scale), head.centre + head.scale * head.shift
    )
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
    return labels if labels.dtype.kind in "bif" else np.array([_text(label) for label in head.classes], dtype=object)


def _text(label: object) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
