"""The demo as it is seen: the input beside its error cells, or plain lines when there is no terminal."""

import statistics
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamattn.client import Heard
from streamattn.stimuli import SIDE
from streamattn.view import ATTENDED, SURPRISED, Board, line

_FRAMES_A_LINE = 20
_BACKDROP = "grey15"


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._board = Board(rows=max(3, console.height - 20), alerts=3)
        self._narration = ""
        self._input: list[int] = []
        self._recent: list[dict[str, Any]] = []
        self._cells: dict[str, Any] = {"active": [], "attended": []}

    def narrate(self, narration: str) -> None:
        self._summarise()
        self._narration = narration
        self._say(narration)

    def update(self, heard: Heard, sent: dict[int, list[int]]) -> None:
        self._board.update(heard)
        if heard.kind == "alerts":
            self._say(f"  {line(heard).plain}")
        elif heard.stream == "grid":
            self._input, self._cells = sent.pop(heard.body["seq"], []), heard.body
            self._recent.append(heard.body)
            if len(self._recent) == _FRAMES_A_LINE:
                self._summarise()

    def render(self) -> RenderableType:
        errors = dict.fromkeys(self._cells["active"], SURPRISED) | dict.fromkeys(
            self._cells["attended"], ATTENDED
        )
        grids = Table("input", "error cells", "", box=None, pad_edge=False, header_style="bold")
        legend = Text.assemble(("■", SURPRISED), " unpredicted\n", ("■", ATTENDED), " attended")
        grids.add_row(_grid(dict.fromkeys(self._input, "bright_white")), _grid(errors), legend)
        return Group(Text(self._narration, "bold yellow"), grids, self._board.render())

    def _summarise(self) -> None:
        if cells := self._recent:
            self._say(
                f"  grid frames {cells[0]['seq']}-{cells[-1]['seq']}: "
                f"surprise {statistics.fmean(each['surprise'] for each in cells):.2f}, "
                f"{sum(len(each['active']) for each in cells)} error cells, "
                f"{sum(len(each['attended']) for each in cells)} attended"
            )
        self._recent = []

    def _say(self, text: str) -> None:
        if not self._console.is_terminal:
            print(text, flush=True)


def _grid(colours: dict[int, str]) -> Text:
    """Each character is two cells, one above the other, so that cells are square."""
    grid = Text()
    for start in range(0, SIDE * SIDE, 2 * SIDE):
        for column in range(start, start + SIDE):
            top, bottom = colours.get(column), colours.get(column + SIDE)
            grid.append(" ▀▄█"[bool(top) + 2 * bool(bottom)], f"{top or bottom or 'default'} on {_BACKDROP}")
        grid.append("\n")
    return grid
