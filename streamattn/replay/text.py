"""A text file as lines or as CSV rows, as often as it is asked for."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, TextIOWrapper
from itertools import islice, repeat
from pathlib import Path
from typing import IO, cast

import chardet

from streamattn.mistakes import UserError
from streamattn.replay.options import Options

# Given every code page to choose from, a detector reads a lone "°C" as Chinese.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 1 << 16
_SAMPLE_LINES = 200
_SAMPLE_WIDTH = 400  # The detector's time grows with the square of a line's length.


class TextFile:
    def __init__(self, path: Path, options: Options) -> None:
        self._path = path
        self._separator = options.separator
        with self._binary() as file:
            head = file.read(_SAMPLE_BYTES)
        encoding = options.encoding or chardet.detect(head, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise UserError("it isn't text. Export it as CSV or JSON Lines, or name its --encoding.")
        self._encoding = "utf-8-sig" if encoding in ("ascii", "utf-8") else encoding

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self._binary() as file, TextIOWrapper(cast(IO[bytes], file), self._encoding) as text:
            try:
                yield text
            except UnicodeError:
                raise UserError(
                    f"it isn't all {self._encoding.removesuffix('-sig')}. "
                    "Name its encoding, as in --encoding cp1252."
                ) from None

    @property
    def separator(self) -> str:
        if self._separator is None:
            import clevercsv  # It takes a tenth of a second, which other formats needn't pay.

            with self.open() as text:
                lines = [line.rstrip("\n")[:_SAMPLE_WIDTH] for line in islice(text, _SAMPLE_LINES)]
            sample = "\n".join(lines).replace("\0", "")
            dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
            self._separator = (dialect and dialect.delimiter) or ","
        return self._separator

    def rows(self) -> Iterator[list[str]]:
        with self.open() as text:
            lines = map(str.lstrip, text, repeat("\ufeff"))  # Joined files each bring their mark.
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                yield from reader
            except csv.Error as error:
                raise UserError(
                    f"line {reader.line_num}: {error}. Check the quotes on it and above it."
                ) from None

    @contextmanager
    def _binary(self) -> Iterator[BufferedIOBase]:
        with gzip.open(self._path) if self._path.suffix.lower() == ".gz" else self._path.open("rb") as file:
            try:
                yield file
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise UserError(f"it can't be unpacked: {error}. Copy it again.") from None
