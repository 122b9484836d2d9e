"""A template, checked, sketched for the scan and calibrated."""

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from streamattn.saim.competition import FOCUS, look
from streamattn.saim.pixels import MAX_SIDE, MIN_SIDE, Floats, grey_levels
from streamattn.saim.presence import MIN_GAIN, MIN_SIGNAL, calibrate
from streamattn.saim.search import Wanted
from streamattn.saim.sketch import sketch

MIN_DEVIATION = 3  # grey levels
_CHANCE = 0.55  # the best correlation of a sketch with a picture of pure noise, roughly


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
        if pixels.std() < MIN_DEVIATION:
            raise ValueError(
                f"{what} is nearly flat, with grey levels from {pixels.min():g} to {pixels.max():g}. "
                "Include the object's outline, on a scale of 0 to 255."
            )
        self.sketch = sketch(pixels)
        self.model = calibrate(pixels, self.sketch)
        self.focus = np.empty(FOCUS * FOCUS, np.float32)
        look(pixels, np.array([0, 0, *pixels.shape]), self.focus)
        # The sketch's correlation with the noisiest and worst-placed copy that could still pass as present.
        signal = MIN_SIGNAL * self.sketch.share
        noisiest = math.sqrt(signal / (signal + self.sketch.weights.size))
        self.least_hint = max(_CHANCE, noisiest * (1 - self.model.sketch_tolerance / 2))


def wanted(templates: Collection[Template], image: Floats) -> Wanted:
    """What to scan for. The templates share a layout, and fit in the image."""
    return Wanted(
        np.array([template.sketch.weights for template in templates]),
        np.subtract(image.shape, [(template.height, template.width) for template in templates]),
        np.array([template.least_hint for template in templates], np.float32),
        np.array([MIN_GAIN * template.sketch.contrast for template in templates], np.float32),
    )
