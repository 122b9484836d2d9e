"""`Detector.step` beside river's HalfSpaceTrees, on nyc_taxi from the NAB checkout that is named."""

import sys
from pathlib import Path

import nab
from bench_detection import time_steps

if __name__ == "__main__":
    time_steps(next(file for file in nab.load(Path(sys.argv[1])) if "nyc_taxi" in file.name))
