"""Moving averages that a lone spike barely moves, so that their tails are light whatever the noise."""

from streamattn.detect.records import Record, clip, middle, part, record

STREAK = 24  # outliers in a row, on one side, that are a change of level
FAR = 200  # widths of the habitual range, beyond which a value can only be a glitch

SMOOTHER = record(
    recent=(float, 2),  # newest first
    scale=float,  # the 90th percentile of the distance from `fast`
    streak=int,  # signed
    burst=float,  # of the medians: it follows two outliers in a row
    fast=float,
    slow=float,
    steady=float,
)


@part
def start_at(smoother: Record, value: float) -> None:
    smoother.recent[0] = smoother.recent[1] = value
    smoother.burst = smoother.fast = smoother.slow = smoother.steady = value
    smoother.streak = 0


@part
def smooth(smoother: Record, value: float, width: float) -> None:
    median = middle(value, smoother.recent[0], smoother.recent[1])
    smoother.recent[1], smoother.recent[0] = smoother.recent[0], value
    distance = value - smoother.fast
    if smoother.scale > 0:
        smoother.scale = min(width, smoother.scale * (1.027 if abs(distance) > smoother.scale else 0.997))
    else:
        smoother.scale = min(width, abs(distance))
    reach = 1.5 * smoother.scale
    if abs(distance) <= reach:
        smoother.streak = 0
    else:
        smoother.streak = max(smoother.streak, 0) + 1 if distance > 0 else min(smoother.streak, 0) - 1
    tamed = median if abs(smoother.streak) >= STREAK else smoother.fast + clip(distance, -reach, reach)

    # Left alone, an average would take thousands of readings to come down from 1e150.
    far = FAR * width
    low, high = median - far, median + far
    smoother.burst = clip(smoother.burst + (median - smoother.burst) / 4, low, high)
    smoother.fast = clip(smoother.fast + (tamed - smoother.fast) / 4, low, high)
    smoother.slow = clip(smoother.slow + (tamed - smoother.slow) / 16, low, high)
    smoother.steady = clip(smoother.steady + (tamed - smoother.steady) / 64, low, high)
