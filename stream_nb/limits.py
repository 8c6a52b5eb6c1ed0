"""The bounds on input. Whatever passes one is refused before it touches the model."""

MAX_CLASSES = 1_000
MAX_LABEL_LENGTH = 1_000
MAX_FIELDS = 10_000
MAX_NAME_LENGTH = 1_000
MAX_NUMERIC_COLUMNS = 100_000
MAX_CORRELATED_COLUMNS = 1_024
MAX_NESTING = 32
MAX_RECORD_BYTES = 16 * 2**20

# Squares, summed over any stream and multiplied by any weight, stay finite in a float64.
MAX_MAGNITUDE = 1e100
MAX_WEIGHT = 1e15
