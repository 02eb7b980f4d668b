"""Sizes past which an input is refused. docs/limits.md explains them."""

FILE_BYTES = 1 << 30  # a file that is read whole, such as an image
RECORD_BYTES = 1 << 30  # protocol buffers end at 2 GiB
PIXELS = 250_000_000
PAGES = 100_000  # in one PDF or TIFF
LABEL_BYTES = 1 << 16  # the text file that --label-pattern gives for one image
LINE_BYTES = 16 << 20
CONFIG_BYTES = 16 << 20
CONFIG_DEPTH = 32
COLUMNS = 100_000
MULTI_HOT_WIDTH = 100_000
HISTORY_LENGTH = 100_000
NEGATIVES = 1_000  # for each row
QUANTILES = 10_000
SHARDS = 50_000  # in one split
SPLITS = 100
JSON_RECORD_CHARS = 128_000_000  # a web page with all its relatives
OPEN_TAGS = 10_000  # in the part of a page that is parsed
VECTOR_BYTES = 8 << 30  # word vectors as float32; each worker machine holds them once
VECTOR_DIMENSION = 16_384
DIRECTORY_BYTES = 1 << 30
EXPANSION = 200  # an archive may unpack to this many times its size,
EXPANSION_BYTES = 1 << 30  # or to this much if that is more,
INNER_EXPANSION_BYTES = 16 << 20  # or, inside another archive, to this much
ARCHIVE_MEMBERS = 20_000_000
