"""The experiments of Yahya's thesis (figures 4.4 to 4.9), and the template learning that it leaves open."""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scenes import thesis_scenes

from streamattn.saim import learn_templates
from streamattn.saim.published import FR_SAIM, PLUS, SAIM, TWO, scene

MODELS = {"SAIM": SAIM, "FR-SAIM": FR_SAIM}
NAMES, TEMPLATES = ("two", "plus"), np.array([TWO, PLUS])
STIMULI = ("both", "plus", "two")
# Reaction times for those stimuli. The thesis's text and its captions disagree.
THESIS = {
    "SAIM": {"text": (198, 169, 160), "captions": (169, 160, 198)},
    "FR-SAIM": {"text": (201, 191, 195), "captions": (201, 91, 195)},
}
JITTERED_RUNS = 40
GAINS = [tenths / 10 for tenths in range(11, 21)]
UNSTABLE = replace(
    FR_SAIM,
    one_place=3,
    one_template=6.4,
    top_down=0.3,
    selection_time=2,
    content_time=3.8,
    knowledge_time=2,
    threshold=0.6,
)


def experiment(model):
    return {stimulus: model.run(scene(stimulus), TEMPLATES) for stimulus in STIMULI}


def winner(run):
    return "none" if run.winner is None else NAMES[run.winner]


def claims(runs):
    """The thesis's claims for each model, and whether these runs bear them out."""
    return {
        "A single object is identified": all(winner(runs[name]) == name for name in NAMES),
        "Two objects take longer than one": runs["both"].steps > max(runs[name].steps for name in NAMES),
        "The two wins over the plus": winner(runs["both"]) == "two",
    }


def jittered(model, rng):
    """The model with each parameter but the threshold moved by up to 10%."""
    moved = {name: value * rng.uniform(0.9, 1.1) for name, value in asdict(model).items()}
    return replace(model, **moved | {"threshold": model.threshold})


def recovers_both(seed, noise):
    """Whether 100 scenes yield just two templates, which correlate by 0.95 with the two glyphs."""
    learned = learn_templates(thesis_scenes(100, noise, np.random.default_rng(seed)), size=7)
    return len(learned) == 2 and all(
        any(np.corrcoef(each.pixels.ravel(), glyph.ravel())[0, 1] > 0.95 for each in learned)
        for glyph in TEMPLATES
    )


def draw(name, runs, path):
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    figure.suptitle(name)
    rows = figure.subplots(len(runs), 8, width_ratios=[1] * 7 + [2])
    for axes, (stimulus, run) in zip(rows, runs.items(), strict=True):
        image = scene(stimulus)
        moments = (1, min(35, run.steps // 2), run.steps)
        panels = [(stimulus, image)]
        panels += [(f"selection, {t}", run.course.selection[t].reshape(len(image) - 6, -1)) for t in moments]
        panels += [(f"content, {t}", run.course.content[t].reshape(TWO.shape)) for t in moments]
        for panel, (title, activity) in zip(axes, panels, strict=False):
            panel.imshow(activity, cmap="gray")
            panel.set_title(title, size=9)
            panel.set_axis_off()
        axes[-1].plot(run.course.knowledge, label=NAMES)
        axes[-1].axhline(MODELS[name].threshold, color="grey", linestyle=":")
        axes[-1].set_title("knowledge, by step", size=9)
        axes[-1].set_ylim(0, 1)
    rows[0, -1].legend(fontsize=8, loc="lower right")
    figure.savefig(path, dpi=80)


def print_reaction_times(results):
    print(
        "| Model | Stimulus | Winner | Our steps | Thesis text | Thesis captions |\n|---|---|---|--:|--:|--:|"
    )
    for name, runs in results.items():
        for (stimulus, run), *theirs in zip(runs.items(), *THESIS[name].values(), strict=True):
            print(f"| {name} | {stimulus} | {winner(run)} | {run.steps} | {theirs[0]} | {theirs[1]} |")
    print("\nThe thesis's times can't be reproduced: it has no parameters, and its text and captions differ.")
    print("Its claim that FR-SAIM is faster contradicts its own figures. Ours depend on our step sizes.")


def print_claims(results, rng):
    print(f"\n| Model | Claim | Reproduced | With 10% jitter, of {JITTERED_RUNS} |\n|---|---|---|--:|")
    for name, runs in results.items():
        shaken = [claims(experiment(jittered(MODELS[name], rng))) for _ in range(JITTERED_RUNS)]
        for claim, holds in claims(runs).items():
            print(
                f"| {name} | {claim} | {'yes' if holds else 'no'} | {sum(each[claim] for each in shaken)} |"
            )
    print()
    for name, model in MODELS.items():
        blank = winner(model.run(0 * scene("two"), TEMPLATES))
        tilted = ((gain, model.run(scene("plus") + gain * scene("two"), TEMPLATES)) for gain in GAINS)
        needed = next((gain for gain, run in tilted if winner(run) == "two"), "none up to 2")
        print(f"{name}'s winner on a blank image: {blank}. Brightness at which the two wins: {needed}.")
    print(f"The plus has {PLUS.sum():.0f} pixels of ink and the two {TWO.sum():.0f}.")
    print(
        f"With steps so long that FR-SAIM oscillates, the winner is: {winner(experiment(UNSTABLE)['both'])}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the figures")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    results = {name: experiment(model) for name, model in MODELS.items()}
    print_reaction_times(results)
    print_claims(results, np.random.default_rng(options.seed))

    print("\n| Noise | Runs of 20 that learn both glyphs and nothing else |\n|--:|--:|")
    for noise in (0, 0.1, 0.25):
        print(f"| {noise} | {sum(recovers_both(options.seed + run, noise) for run in range(20))} |")

    options.out.mkdir(parents=True, exist_ok=True)
    for name, runs in results.items():
        draw(name, runs, path := options.out / f"{name.lower()}.png")
        print(f"\nDrew {path}")


if __name__ == "__main__":
    main()
