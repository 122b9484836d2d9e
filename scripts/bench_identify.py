"""The Identifier's accuracy and speed beside OpenCV's matchTemplate (TM_CCOEFF_NORMED), on the same scenes.

Needs the `bench` extra. The photographs come with scikit-image and matplotlib, under their own credits.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import cv2
import matplotlib.cbook
import numpy as np
import skimage.data
from PIL import Image
from scenes import (
    CHARACTERS,
    CONDITIONS,
    HEIGHT,
    WIDTH,
    clutter,
    crop,
    degrade,
    glyph,
    paste,
    reshoot,
    somewhere,
)

from streamattn import Identifier

# The Identifier's constants were chosen on the first set, with seed 0.
TUNING = "astronaut.png brick.png camera.png coins.png grass.png page.png rocket.jpg retina.jpg"
HELD_OUT = "chelsea.png coffee.png gravel.png ihc.png motorcycle_left.png hubble_deep_field.jpg text.png"
SIZES = (7, 12, 16, 24, 32, 48, 64, 96, 128)
NEAR = 2  # pixels within which a match counts as the object
FALSE_RATE = 0.02


def photographs(tuning=False):
    paths = [Path(skimage.data.data_dir, name) for name in (TUNING if tuning else HELD_OUT).split()]
    if not tuning:
        paths.append(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return [
        np.asarray(Image.open(path).convert("L").resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS))
        for path in paths
    ]


def photograph_trial(pictures, size, rng):
    """A template, the photograph that it was cut from, its corner there, and another photograph."""
    source, other = rng.choice(len(pictures), 2, replace=False)
    template, corner = crop(pictures[source], size, rng)
    return template, pictures[source], corner, pictures[other]


def glyph_trial(alphabet, rng):
    """A character, and 60 of the other characters with and without it."""
    others = list(alphabet)
    template = others.pop(rng.integers(len(others)))
    without = clutter(others, rng)
    corner = somewhere(without, template.shape, rng)
    return template, paste(without, template, *corner), corner, without


def opencv(image, template):
    _, score, _, (col, row) = cv2.minMaxLoc(cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED))
    return score, (row, col)


def opencv_pyramid(image, templates):
    """Match on a level where the templates keep 8 pixels or more, then refine the best place at full size."""
    size = len(templates[0])
    levels = max(0, int(np.log2(size / 8)))
    shrink = partial(cv2.resize, dsize=None, fx=0.5**levels, fy=0.5**levels, interpolation=cv2.INTER_AREA)
    small, reach = shrink(image), 2**levels
    found = []
    for template in templates:
        top, left = (max(0, reach * (at - 1)) for at in opencv(small, shrink(template))[1])
        window = image[top : top + size + 2 * reach, left : left + size + 2 * reach]
        score, (row, col) = opencv(window, template)
        found.append((score, (top + row, left + col)))
    return found


def is_near(place, corner):
    return max(abs(place[0] - corner[0]), abs(place[1] - corner[1])) <= NEAR


def accuracy_row(trials, condition, rng):
    """Shares of trials: we find, we invent; OpenCV finds at 2% false, with no threshold, by pyramid."""
    outcomes = []
    for template, scene, corner, without in trials:
        if condition == "reshot":
            centre = tuple(at + len(template) / 2 for at in corner)
            scene, without = reshoot(scene, centre, rng), reshoot(without, centre, rng)
        else:
            scene, without = degrade(scene, condition, rng), degrade(without, condition, rng)
        identifier = Identifier({"object": template})
        best = identifier.identify(scene, limit=1)
        score, place = opencv(scene, template)
        outcomes.append(
            (
                bool(best) and is_near((best[0].row, best[0].col), corner),
                bool(identifier.identify(without)),
                is_near(place, corner),
                is_near(opencv_pyramid(scene, [template])[0][1], corner),
                score,
                opencv(without, template)[0],
            )
        )
    found, false, placed, pyramid, present, absent = np.transpose(outcomes)
    # OpenCV has no "nothing", so it gets the best threshold for this very row, chosen with hindsight.
    passed = placed * (present > np.quantile(absent, 1 - FALSE_RATE, method="higher"))
    return [column.mean() for column in (found, false, passed, placed, pyramid)]


def print_accuracy(count, seed, tuning):
    rng = np.random.default_rng(seed)
    pictures = photographs(tuning)
    kinds = {f"photographs, {size}": partial(photograph_trial, pictures, size) for size in (16, 32, 64, 128)}
    for size in (16, 32):
        kinds[f"glyphs, {size}"] = partial(glyph_trial, [glyph(character, size) for character in CHARACTERS])
    print("| Scenes, size | Condition | Found | False | OpenCV at 2% false | No threshold | Pyramid |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for kind, trial in kinds.items():
        trials = [trial(rng) for _ in range(count)]
        for condition in (*CONDITIONS, "reshot"):
            shares = " | ".join(f"{share:.1%}" for share in accuracy_row(trials, condition, rng))
            print(f"| {kind} | {condition} | {shares} |", flush=True)


def opencv_all(image, templates):
    return [opencv(image, template) for template in templates]


def least_cpu_seconds(work, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed_rows(seed=1):
    """(template pixels, templates, ours, OpenCV, OpenCV with a pyramid), in mean seconds an image.

    Each of four photographs is searched for two templates cut from it and, with 32, for 30 from others.
    """
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    pictures = photographs()
    for count in (2, 32):
        for size in SIZES:
            seconds = []
            for index, image in enumerate(pictures[:4]):
                sources = [index, index, *rng.integers(4, len(pictures), size=count - 2)]
                templates = [crop(pictures[source], size, rng)[0] for source in sources]
                identifier = Identifier({str(number): each for number, each in enumerate(templates)})
                peers = [partial(peer, image, templates) for peer in (opencv_all, opencv_pyramid)]
                seconds.append(
                    [least_cpu_seconds(work) for work in (partial(identifier.identify, image), *peers)]
                )
            yield size, count, *np.mean(seconds, axis=0)


def print_speed(seed=1):
    print("| Template pixels | Templates | Ours, ms | OpenCV, ms | Ratio | With a pyramid, ms | Ratio |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for size, count, ours, *peers in speed_rows(seed):
        beside = " | ".join(f"{1e3 * peer:.1f} | {peer / ours:.1f}" for peer in peers)
        print(f"| {size} | {count} | {1e3 * ours:.2f} | {beside} |", flush=True)
    print("\n| Image, with 2 templates of 32 pixels | Ours, ms | OpenCV, ms | Ratio |\n|--:|--:|--:|--:|")
    rng, picture = np.random.default_rng(seed), photographs()[0]
    for shape in ((320, 240), (640, 480), (1280, 720), (1920, 1080)):
        image = cv2.resize(picture, shape)
        templates = [crop(image, 32, rng)[0] for _ in range(2)]
        identifier = Identifier({str(number): each for number, each in enumerate(templates)})
        works = partial(identifier.identify, image), partial(opencv_all, image, templates)
        ours, peer = map(least_cpu_seconds, works)
        print(f"| {shape[0]}x{shape[1]} | {1e3 * ours:.2f} | {1e3 * peer:.1f} | {peer / ours:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "speed"])
    parser.add_argument("--trials", type=int, default=200, help="scenes with and without the object, a row")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tuning", action="store_true", help="use the photographs that we tuned on")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    if options.what == "accuracy":
        print_accuracy(options.trials, options.seed, options.tuning)
    else:
        print_speed(options.seed)


if __name__ == "__main__":
    main()
