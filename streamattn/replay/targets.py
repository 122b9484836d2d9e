"""The files and the folder that a command is asked to write."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from streamattn.mistakes import UserError, require_extra


class Targets(NamedTuple):
    out: Path | None = None
    alerts: Path | None = None
    plot: Path | None = None
    state: Path | None = None

    def check(self, inputs: Sequence[Path]) -> None:
        """Before the work, so that a slip of the finger costs neither time nor a file."""
        taken = set[Path]()
        for path in filter(None, (self.out, self.alerts, self.plot)):
            # Where letter case doesn't count, two names may be one file.
            is_input = path.exists() and any(other.exists() and path.samefile(other) for other in inputs)
            if is_input or path.resolve() in taken:
                raise UserError(f"{path} is named twice, and would be overwritten. Choose another name.")
            if not path.parent.is_dir():
                raise UserError(f"There is no folder {path.parent} for {path.name}. Make it first.")
            if not os.access(path.resolve().parent, os.W_OK):
                raise UserError(f"The folder of {path} can't be written to. Choose another.")
            if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
                raise UserError(f"{path} isn't a file that can be replaced. Choose another name.")
            taken.add(path.resolve())
        for path in filter(None, (self.out, self.alerts)):
            if path.suffix.lower() not in (".csv", ".jsonl", ".ndjson", ".json"):
                raise UserError(f"The name {path} doesn't say what to write. End it in .jsonl or .csv.")
        if self.state and self.state.is_file():
            raise UserError(f"{self.state} is a file. Give --state the service's state folder, or a new one.")
        if self.plot:
            require_extra("plot", "--plot")
            if self.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
                raise UserError(
                    f"The name {self.plot} doesn't say what to draw. End it in .png, .svg or .pdf."
                )


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Where to write a file. It takes the place of `path` only if the block ends well."""
    real = path.resolve()
    with TemporaryDirectory(prefix=".streamattn-", dir=real.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
