"""What is where in an image, as a sparse frame.

Columns are hashed from names and places alone, so adding a template changes the meaning of none.
"""

import hashlib
from collections.abc import Iterable

from streamattn.events import Found

SIZE = 2_048
_GRIDS = 8


def scene_columns(objects: list[Found]) -> list[int]:
    # Surprise counts only active columns, so an absence needs columns of its own: those of the whole cast.
    cast = sorted(found.name for found in objects)
    return sorted(
        {_column(cast, bit) for bit in range(_GRIDS + 2 * len(cast))}.union(object_columns(objects))
    )


def object_columns(objects: Iterable[Found]) -> set[int]:
    """One column from each of several staggered grids, so that a small shift changes few of them."""
    return {
        _column(
            found.name,
            grid,
            int(found.row / found.height + grid / _GRIDS),
            int(found.col / found.width + (3 * grid % _GRIDS) / _GRIDS),
        )
        for found in objects
        for grid in range(_GRIDS)
    }


def _column(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=4).digest()) % SIZE
