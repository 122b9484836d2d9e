"""The files and the folder that a command is asked to write."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from streamattn.mistakes import UserError, require_extra


class Targets(NamedTuple):
    out: Path | None = None
    alerts: Path | None = None
    plot: Path | None = None
    state: Path | None = None

    def check(self, inputs: Sequence[Path]) -> None:
        """Before the work, so that a slip of the finger costs neither time nor a file."""
        taken = {path.resolve() for path in inputs}
        for path in filter(None, (self.out, self.alerts, self.plot)):
            if path.resolve() in taken:
                raise UserError(f"{path} is named twice, and would be overwritten. Choose another name.")
            if not path.parent.is_dir():
                raise UserError(f"There is no folder {path.parent} for {path.name}. Make it first.")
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
