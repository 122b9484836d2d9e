"""What is where in an image, as a sparse frame.

Columns are hashed from names and places alone, so adding a template changes the meaning of none. Places are
cells of staggered grids, so a small shift changes few columns.
"""

import hashlib
from collections.abc import Iterable

from streamattn.events import Found

SIZE = 2_048
_GRIDS = 32
_OBJECT_GRIDS = (0, _GRIDS // 2)


def scene_columns(objects: list[Found]) -> list[int]:
    # Most columns stand for the whole arrangement. Were each one object's, a missing object would activate
    # nothing to be surprised by, and those that never move would be context enough to predict any order.
    arrangement = {_column(grid, sorted(_place(found, grid) for found in objects)) for grid in range(_GRIDS)}
    return sorted(arrangement | object_columns(objects))


def object_columns(objects: Iterable[Found]) -> set[int]:
    return {_column(grid, _place(found, grid)) for found in objects for grid in _OBJECT_GRIDS}


def _place(found: Found, grid: int) -> tuple[str, int, int]:
    down, right = grid / _GRIDS, 13 * grid % _GRIDS / _GRIDS
    return found.name, int(found.row / found.height + down), int(found.col / found.width + right)


def _column(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=4).digest()) % SIZE
