"""Every speed figure in docs/performance.md, each beside its peer. Run it alone on a quiet machine.

Each part is a script of its own, which takes more options.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

PARTS = {
    "engine": ["bench_engine.py"],
    "detector": ["bench_detector_speed.py"],
    "replay": ["bench_replay.py"],
    "images": ["bench_identify.py", "speed"],
    "service": ["bench_service.py"],
    "sizing": ["bench_sizing.py"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--nab", type=Path, help="a NAB checkout, for the detector's row")
    options = parser.parse_args()
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for part in options.only or PARTS:
        script, *arguments = PARTS[part]
        print(f"\n## {part}", flush=True)
        if part == "detector":
            if not options.nab:
                print("Left out: it needs --nab.")
                continue
            arguments = [str(options.nab)]
        subprocess.run(
            [sys.executable, Path(__file__).with_name(script), *arguments], env=one_thread, check=True
        )
