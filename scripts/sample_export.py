"""Prints an invented month of a cold room, as Grafana would export it, for docs/first-alert.md.

python scripts/sample_export.py > export.csv
"""

import random
from datetime import datetime, timedelta

STEPS_A_DAY = 288
DOOR_LEFT_OPEN = range(22 * STEPS_A_DAY + 170, 22 * STEPS_A_DAY + 200)


def main() -> None:
    noise, temperature = random.Random(0), 4.0
    print('"Time","Cold room","Compressor"')
    for step in range(30 * STEPS_A_DAY):
        defrosting, door_is_open = step % 72 < 4, step in DOOR_LEFT_OPEN
        target = 14 if door_is_open else 7.5 if defrosting else 4
        temperature += 0.35 * (target - temperature)
        power = 40 if defrosting else 1_250 if door_is_open else 800
        moment = datetime(2026, 2, 1) + timedelta(minutes=5 * step)
        print(f"{moment},{temperature + noise.gauss(0, 0.1):.1f},{power + noise.gauss(0, 8):.0f}")


if __name__ == "__main__":
    main()
