"""The stated limits. Input past one is refused at once."""

FORMULA_LENGTH = 100_000
FORMULA_DEPTH = 120
DERIVED_TOKENS = 100  # the names, numbers, operators and brackets of one derived column
EXPONENT = 1_000
TABLE_COLUMNS = 20_000
WIDE = 1024  # sparse rows with more columns than this stay sparse
SPARSE_COLUMNS = 10_000_000
CLASSES = 200
SERIES_ROWS = 1_500  # of each series among many, only so many of the latest rows are learned from
FORECAST_ROWS = 10_000_000
EXPLAINED_COLUMNS = 5_000
EXPLAINED_VALUES = 2**28  # of one call: rows times columns, and times classes if there are more than two
CENTRES = 2_048
TEXT_LENGTH = 100_000  # characters in one cell
SEQUENCE_LENGTH = 50_000
SMILES_LENGTH = 2_000
STRING_LENGTHS = {"text": TEXT_LENGTH, "sequence": SEQUENCE_LENGTH, "smiles": SMILES_LENGTH}
DATA_BYTES = 2 * 2**30
LINE_LENGTH = 2**26
SHEET_CELLS = 100_000_000
MODEL_BYTES = 2 * 2**30
MODEL_JSON_BYTES = 256 * 2**20
