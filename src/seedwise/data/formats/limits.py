"""Bounds that lie well above real use, so that a wrong or damaged file is refused quickly."""

FILE_BYTES = 2 * 1024**3  # once unpacked; SNLI's training file, with parse trees, is 0.5 GB
RATIO = 200  # unpacked size divided by packed size; text gives 3 to 20
RATIO_FROM_BYTES = 256 * 1024**2  # smaller files may have any ratio: predictions repeat a lot
FIELD_CHARACTERS = 1_000_000
COLUMNS = 10_000
NESTING = 32
CELLS = 200_000_000  # rows times columns
SHEET_CELLS = 50_000_000  # in the rectangle around a sheet's cells, which is held in memory whole
CLASSES = 1_000
HEADER_WITHIN = 30  # rows that may stand above the header, not counting blank ones
