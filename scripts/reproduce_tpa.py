"""Run the experiments of Cowley and Thornton's TP+A paper, and print its figures beside ours.

python scripts/reproduce_tpa.py              TPA.paper(), at the paper's size; draws its figures 2 and 3
python scripts/reproduce_tpa.py --default    TPA(), taught from a few presentations
"""

import argparse
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import tpa_experiments as experiments
from rich.console import Console
from rich.progress import track
from rich.table import Table
from tpa_experiments import FULL, QUICK, Size

from streamattn.mistakes import UserError, require_extra

FIRST_SEED = 100  # Parameters were tuned on seeds below 20.

# Each row: the figure's key, what it is, and what the paper reports.
PAPER_ROWS = [
    ("burst: others, off", "Burst: unattended, attention off", "0.02"),
    ("burst: others, constant", "Burst: unattended, constant feedback", "0.22"),
    ("burst: others, gated", "Burst: unattended, gated feedback", "0.22"),
    ("burst: target, constant", "Burst: attended, constant feedback", "1.0"),
    ("burst: target, gated", "Burst: attended, gated feedback", "1.0"),
    ("feature: others, off", "Frequent feature: background, attention off", "0.01"),
    ("feature: others, constant", "Frequent feature: background, constant feedback", "0.02"),
    ("feature: others, gated", "Frequent feature: background, gated feedback", "0.02"),
    ("feature: target, off", "Frequent feature: target, attention off", "0.02"),
    ("feature: target, constant", "Frequent feature: target, constant feedback", "0.95"),
    ("feature: target, gated", "Frequent feature: target, gated feedback", "0.95"),
    ("surprise: background", "Surprise: background", "about 0.01"),
    ("surprise: novel", "Surprise: novel sequence", "0.97"),
    ("surprise: novel, own columns", "Surprise: novel sequence, on untrained columns", "0.97"),
]
DEFAULT_ROWS = [
    ("burst: attended", "Burst, 3 presentations: attended", "1.0"),
    ("burst: leak", "Burst, 3 presentations: leak", "0.22"),
    ("feature: attended", "Frequent feature, 3 presentations: attended", "0.95"),
    ("feature: leak", "Frequent feature, 3 presentations: leak", "0.02"),
    ("lossy burst: attended", "Burst, 10% of bits dropped, 5 presentations: attended", ""),
    ("lossy burst: leak", "Burst, 10% of bits dropped, 5 presentations: leak", ""),
    ("lossy feature: attended", "Frequent feature, 10% dropped, 5 presentations: attended", ""),
    ("lossy feature: leak", "Frequent feature, 10% dropped, 5 presentations: leak", ""),
    ("codes: worst attended", "32 codes, each on alone: attended, worst code", ""),
    ("codes: worst leak", "32 codes, each on alone: leak, worst code", ""),
    ("codes: 8 attended", "32 codes, 8 on at once: attended", ""),
    ("codes: 8 leak", "32 codes, 8 on at once: leak", ""),
    ("change: to learn", "A changed loop: last lap with any surprise", ""),
    ("change: to forget", "A changed loop: laps until the old turn surprises", ""),
    ("noise: kept", "After noise: surprise on the loop", ""),
    ("noise: to learn", "After noise, a changed loop: last lap with any surprise", ""),
    ("noise: to forget", "After noise, a changed loop: laps until the old turn surprises", ""),
]
Figures = dict[str, dict[str, float]]


def paper_trial(seed: int, quick: bool, folder: Path) -> Figures:
    size = QUICK if quick else FULL
    burst, feature = experiments.burst(seed, size), experiments.frequent_feature(seed, size)
    on_burst, on_feature = experiments.train_paper(burst, seed), experiments.train_paper(feature, seed)
    novel = experiments.novel_show(seed, size)
    if seed == FIRST_SEED:
        from tpa_figures import draw_activity, draw_bursts

        folder.mkdir(parents=True, exist_ok=True)
        draw_bursts(*on_burst, burst, folder / "tpa-bursts.png")
        draw_activity(*on_feature, feature.test, novel, folder / "tpa-activity.png")
    return {
        "burst": experiments.attention_errors(*on_burst, burst),
        "feature": experiments.attention_errors(*on_feature, feature),
        "surprise": experiments.surprise_errors(on_feature[0], novel),
    }


def default_trial(seed: int, quick: bool) -> Figures:
    size = QUICK if quick else Size(QUICK.train, FULL.test)
    burst, feature = experiments.burst(seed, size), experiments.frequent_feature(seed, size)
    return {
        "burst": experiments.few_presentations(burst, seed, 3),
        "feature": experiments.few_presentations(feature, seed, 3),
        "lossy burst": experiments.few_presentations(burst, seed, 5, dropped=0.1),
        "lossy feature": experiments.few_presentations(feature, seed, 5, dropped=0.1),
        "codes": experiments.many_codes(experiments.burst(seed, Size(40_000, 2_000)), seed),
        "change": experiments.relearning(seed, noise_steps=0),
        "noise": experiments.relearning(seed, noise_steps=50_000 if quick else 1_000_000),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--default", action="store_true", help="test TPA() instead of TPA.paper()")
    parser.add_argument("--quick", action="store_true", help="2 seeds and short runs; the errors are higher")
    parser.add_argument("--figures", type=Path, default=Path("build/figures"), help="where to draw")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    options = parser.parse_args()
    if options.default:
        trial, rows, seeds = partial(default_trial, quick=options.quick), DEFAULT_ROWS, 20
    else:
        try:
            require_extra("plot", "Drawing the figures")
        except UserError as error:
            parser.exit(1, f"{error}\n")
        trial, rows, seeds = partial(paper_trial, quick=options.quick, folder=options.figures), PAPER_ROWS, 10
    seeds = 2 if options.quick else seeds

    measured = defaultdict(list)
    with ProcessPoolExecutor(options.jobs) as pool:
        trials = pool.map(trial, range(FIRST_SEED, FIRST_SEED + seeds))
        for figures in track(trials, "Seeds", total=seeds, console=Console(stderr=True)):
            for experiment, values in figures.items():
                for name, value in values.items():
                    measured[f"{experiment}: {name}"].append(value)

    table = Table("Sequence error, unless stated", "Paper", "Mean", "SD", "Range", title=f"{seeds} seeds")
    for key, label, published in rows:
        values = np.array(measured[key])
        spread = f"{values.std(ddof=1):.3f}", f"{values.min():.3f} to {values.max():.3f}"
        table.add_row(label, published, f"{values.mean():.3f}", *spread)
    console = Console(width=120)
    console.print(table)
    console.print(
        "The burst's shape is ours (8 compass points at radius 1 to 5), and the leak depends on it."
    )
    if not options.default:
        console.print(f"The figures are in {options.figures}.", markup=False)


if __name__ == "__main__":
    main()
