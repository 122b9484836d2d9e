"""A state folder: its format, its lock, and who we are to the broker."""

import secrets
from pathlib import Path
from typing import Self

import msgspec

from streamattn.mistakes import UserError
from streamattn.store.journal import Journal
from streamattn.store.snapshots import FORMAT, Folder, refuse_newer, replace_file, sync_folder


class _Format(msgspec.Struct):
    format: int


class Session(msgspec.Struct):
    """The broker keeps our subscriptions and queue under this id, across restarts."""

    client_id: str
    filters: list[str]
    format: int = FORMAT


class State:
    def __init__(self, root: Path) -> None:
        self._file = root / "state.json"
        if self._file.exists():
            try:
                refuse_newer(msgspec.json.decode(self._file.read_bytes(), type=_Format).format, root)
                self.session = msgspec.json.decode(self._file.read_bytes(), type=Session)
            except msgspec.DecodeError as error:
                raise UserError(f"{self._file} is damaged ({error}). Restore it, or delete it.") from None
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.journal = Journal(root / "journal.sqlite")
        self.shelf = Folder(root)
        if not self._file.exists():
            # With its suffix the id is 23 letters and digits, which every broker must accept.
            self.remember(Session(f"streamattn{secrets.token_hex(5)}", []))

    def remember(self, session: Session) -> None:
        replace_file(self._file, msgspec.json.encode(session))
        sync_folder(self._file.parent)
        self.session = session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.journal.close()
