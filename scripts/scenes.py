"""Seeded scenes with known objects, for the image benchmark and tests."""

import io
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamattn.saim.published import PLUS, TWO

HEIGHT, WIDTH = 480, 640
CHARACTERS = string.ascii_uppercase + "23456789+#&%?"
CONDITIONS = ("clean", "noise", "jpeg", "dim", "all three")


def to_bytes(picture, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, kind, **options)
    return file.getvalue()


def degrade(scene, condition, rng):
    """40% brightness, noise of 10 grey levels, JPEG quality 75, or all three in a camera's order."""
    scene = scene * (0.4 if condition in ("dim", "all three") else 1.0)
    if condition in ("noise", "all three"):
        scene = scene + rng.normal(0, 10, scene.shape)
    scene = np.clip(scene.round(), 0, 255).astype(np.uint8)
    if condition in ("jpeg", "all three"):
        scene = np.asarray(Image.open(io.BytesIO(to_bytes(scene, "JPEG", quality=75))))
    return scene


def reshoot(scene, centre, rng):
    """Another shot of the scene: off the pixel grid, 1 degree askew about `centre`, and in uneven light."""
    turned = Image.fromarray(scene).rotate(
        rng.choice([-1, 1]),
        Image.Resampling.BICUBIC,
        center=centre[::-1],
        translate=rng.uniform(-0.5, 0.5, 2),
    )
    light = np.linspace(*rng.permutation([0.6, 1.0]), scene.shape[1])
    shot = 255 * (np.asarray(turned) / 255) ** rng.uniform(0.8, 1.25) * light + rng.normal(0, 3, scene.shape)
    return degrade(shot, "jpeg", rng)


def somewhere(scene, shape, rng):
    return tuple(int(rng.integers(room - side + 1)) for room, side in zip(scene.shape, shape, strict=True))


def paste(scene, picture, row, col):
    scene = scene.copy()
    scene[row : row + picture.shape[0], col : col + picture.shape[1]] = picture
    return scene


def crop(photograph, size, rng, contrast=20):
    """A random square whose grey levels deviate by `contrast` or more, and its corner."""
    for _ in range(10_000):
        row, col = somewhere(photograph, (size, size), rng)
        square = photograph[row : row + size, col : col + size]
        if square.std() >= contrast:
            return square, (row, col)
    raise ValueError(f"The photograph has no square of {size} pixels with a contrast of {contrast}.")


def glyph(character, size, ink=230, paper=25):
    picture = Image.new("L", (size, size), paper)
    font = ImageFont.load_default(1.15 * size)
    ImageDraw.Draw(picture).text((size / 2, size * 0.9), character, ink, font, anchor="ms")
    return np.asarray(picture)


def clutter(glyphs, rng, shape=(HEIGHT, WIDTH), count=60):
    """Up to `count` of the glyphs, drawn at random and scattered without overlap."""
    size = len(glyphs[0])
    pitch = size + size // 4
    scene = np.full(shape, np.median(glyphs[0]), np.uint8)
    cells = [(row, col) for row in range(shape[0] // pitch) for col in range(shape[1] // pitch)]
    for cell in rng.permutation(cells)[:count]:
        row, col = cell * pitch + rng.integers(pitch - size + 1, size=2)
        scene[row : row + size, col : col + size] = glyphs[rng.integers(len(glyphs))]
    return scene


def thesis_scenes(count, noise, rng, side=23):
    """Scenes with the two, the plus or both, anywhere but on each other. Noise is a share of full white."""
    for _ in range(count):
        scene, corners = np.zeros((side, side)), []
        for picture in rng.permutation([TWO, PLUS])[: rng.integers(1, 3)]:
            corner = somewhere(scene, picture.shape, rng)
            if all(np.abs(np.subtract(corner, other)).max() >= len(picture) for other in corners):
                scene = paste(scene, picture, *corner)
                corners.append(corner)
        yield (255 * np.clip(scene + rng.normal(0, noise, scene.shape), 0, 1)).round().astype(np.uint8)
