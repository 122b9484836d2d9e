"""A template, prepared for the search and calibrated."""

import numpy as np
from numpy.typing import ArrayLike

from streamattn.saim.competition import focus
from streamattn.saim.pixels import MAX_SIDE, MIN_SIDE, Floats, grey_levels, unit
from streamattn.saim.search import Pooled, climb, peaks, sketch


class Template:
    """One picture, ready to be searched for. It can serve in several identifiers."""

    def __init__(self, picture: ArrayLike, what: str = "The template") -> None:
        pixels = grey_levels(picture, what)
        self.height, self.width = pixels.shape
        if not MIN_SIDE <= min(pixels.shape) <= max(pixels.shape) <= MAX_SIDE:
            raise ValueError(
                f"{what} is {self.width}x{self.height}. "
                f"Crop or scale it so that each side has {MIN_SIDE} to {MAX_SIDE} pixels."
            )
        if pixels.std() < 2:
            raise ValueError(
                f"{what} is nearly flat (grey levels {pixels.min():g} to {pixels.max():g} of 255), "
                "so it would match anywhere. Crop it to include the object's outline."
            )
        self.shape = unit(pixels)
        self.sketch = sketch(pixels)
        self.focus = focus(pixels, 0, 0, self.height, self.width)

    def find(self, image: Floats, pooled: Pooled, limit: int) -> list[tuple[int, int, float]]:
        last = (image.shape[0] - self.height, image.shape[1] - self.width)
        found = [
            climb(image, self.shape, r, c) for r, c in peaks(pooled, self.sketch, last, limit + 8, 0.6, 0.25)
        ]
        return [each for each in found if each[2] > np.float32(0.9)]
