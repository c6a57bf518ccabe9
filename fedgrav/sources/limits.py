"""The most that input may hold, so that memory and time stay bounded."""

MAX_COLUMNS = 2_000
MAX_LINE_LENGTH = 1_000_000
MAX_NESTING = 16
MAX_GATEWAYS = 10_000
MAX_BATCH_CELLS = 1 << 19
MAX_KEYS = 512  # of one device at a gateway
MAX_NAME = 256  # characters in the name of a device or a key; text values are cut to it

TOO_WIDE = f"more than the limit of {MAX_COLUMNS:,} columns"
TOO_LONG = f"longer than the limit of {MAX_LINE_LENGTH:,} characters"
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"
