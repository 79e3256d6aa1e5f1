"""Bounds far above real use, so that a damaged or hostile file is refused before it fills the memory or the disk."""

MAX_RECORD = 64 * 2**20
"""Characters in one line, row, JSON value or trace."""

MAX_NESTING = 200
"""Levels of lists and objects in one record. Python's own recursion gives out near 1,000."""

MAX_CONTAINERS = 2_000_000
"""Lists and objects in one record. `{}` is two bytes in a file, and some seventy in memory."""

MAX_UNPACKED = 2**30
MAX_EXPANSION = 100
"""A compressed file may unpack to `MAX_UNPACKED` bytes, or to this many times its size. Real logs reach 5 to 30."""

TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD // 2**20} MiB"
TOO_DEEP = f"the record is nested deeper than the limit of {MAX_NESTING} levels"
TOO_MANY = f"the record holds more than the limit of {MAX_CONTAINERS:,} lists and objects"
TOO_PACKED = (
    f"it unpacks to more than the limit of {MAX_UNPACKED // 2**30} GiB and {MAX_EXPANSION} times its size. "
    "If it is sound, save its content uncompressed."
)


def unpacked_limit(packed_size: int) -> int:
    return max(MAX_UNPACKED, MAX_EXPANSION * packed_size)
