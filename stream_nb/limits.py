"""The bounds on input. Whatever passes one is refused before it touches the model."""

MAX_CLASSES = 1_000  # More usually means that the label is an id or a measurement.
MAX_LABEL_LENGTH = 1_000  # Every answer may repeat every label.
MAX_FIELDS = 10_000  # More usually means that keys are data, as in a map of counts.
MAX_NAME_LENGTH = 1_000  # Names are repeated in every delta.
MAX_NUMERIC_COLUMNS = 100_000  # 3 MB for each class.
MAX_CORRELATED_COLUMNS = 1_024  # 50 MB for each class, and a second to factorise.
MAX_NESTING = 32  # Real events are under ten deep.
MAX_RECORD_BYTES = 16 * 2**20  # Sixteen times what Kafka takes by default.

# Squares, summed over any stream and multiplied by any weight, stay finite in a float64.
MAX_MAGNITUDE = 1e100
MAX_WEIGHT = 1e15
LEAST_WEIGHT = 1e-100  # A smaller one counts as 0: its products would underflow.
