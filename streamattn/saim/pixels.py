"""The one form of a picture inside this package, and the limits on it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Pair = tuple[int, int]  # down, across

MAX_PIXELS = 1920 * 1080
MIN_SIDE, MAX_SIDE = 7, 128  # of a template
MAX_TEMPLATES = 64
MAX_MATCHES = 256

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in JPEG
_OVERSHOOT = 255  # Room for noise that was added without clipping.


def grey_levels(picture: ArrayLike, what: str) -> Floats:
    """A new, contiguous 2-D array of grey levels from a grey, RGB or RGBA array."""
    array = np.asarray(picture)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{what} must be an array of grey levels, 0 to 255, not of {array.dtype}.")
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))) or array.size == 0:
        raise ValueError(f"{what} has shape {array.shape}. Give [rows, columns] or [rows, columns, 3].")
    height, width = array.shape[:2]
    if height * width > MAX_PIXELS:
        raise ValueError(f"{what} is {width}x{height}, more pixels than 1920x1080. Scale it down.")
    if array.dtype == bool:
        array = array * np.uint8(255)
    if array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        # matplotlib and scikit-image give fractions, in which nothing would ever be found.
        is_fractions = array.dtype.kind == "f" and 0 <= low < high <= 1
        if is_fractions or not -_OVERSHOOT <= low <= high <= 255 + _OVERSHOOT:
            raise ValueError(f"{what} has values from {low:g} to {high:g}. Put it on a scale of 0 to 255.")
    if array.ndim == 3:
        array = array[..., 0] if array.shape[2] == 1 else array[..., :3].astype(np.float32) @ _LUMA
    return np.array(array, np.float32, order="C")


def unit(values: NDArray[np.floating]) -> Floats:
    """Zero mean and unit length, so that a dot product is a correlation. Flat input gives zeros."""
    centred = values - values.mean(dtype=np.float64)
    return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-6), np.float32)
