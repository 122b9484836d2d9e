import json

import pytest

from streamattn.events import Tick
from streamattn.mistakes import UserError
from streamattn.store.deliveries import Marks
from streamattn.store.journal import decode_event, entry_of
from streamattn.store.snapshots import DamagedError, Folder, Snapshot, pack, unpack
from streamattn.store.state import State


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_trimming_keeps_the_marks_and_every_unsaved_event(tmp_path):
    with State(tmp_path) as state:
        for number in (1, 2, 3):
            state.journal.append(
                [entry_of(Tick(name, number, 0)) for name in "ab"], Marks([number]), confirmed=0
            )
        state.journal.trim(saved=3, confirmed=5)
    with State(tmp_path) as state:
        journal = state.journal
        assert (journal.head, journal.confirmed, list(journal.marks)) == (6, 5, [1, 2, 3])
        tail = [(first, decode_event(entries[1][1])) for first, entries in journal.tail() if entries]
        assert tail == [(3, Tick("b", 2, 0)), (5, Tick("b", 3, 0))]


def test_the_journal_reuses_its_space(tmp_path):
    with State(tmp_path) as state:
        for _ in range(40):
            state.journal.append([("a", bytes(1 << 20))], Marks([]), confirmed=0)
            state.journal.trim(state.journal.head, state.journal.head)
    assert (tmp_path / "journal.sqlite").stat().st_size < 3 << 20


def test_a_folder_in_use_is_refused(tmp_path):
    with State(tmp_path), pytest.raises(UserError, match="Another streamattn process"):
        State(tmp_path)


def test_newer_state_is_refused_and_untouched(tmp_path):
    with State(tmp_path):
        pass
    (tmp_path / "state.json").write_text(json.dumps({"format": 2}))
    before = contents(tmp_path)
    with pytest.raises(UserError, match="format 2"):
        State(tmp_path)
    assert contents(tmp_path) == before


def test_a_damaged_journal_is_named(tmp_path):
    (tmp_path / "journal.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match=r"journal\.sqlite is damaged"):
        State(tmp_path)


def test_a_damaged_event_is_named_as_damage_to_the_journal(tmp_path):
    with State(tmp_path) as state:
        name, event = entry_of(Tick("a", 1, 0))
        state.journal.append([(name, bytes(len(event)))], Marks([]), confirmed=0)
        with pytest.raises(UserError, match=r"journal\.sqlite is damaged"):
            list(state.journal.tail())


def test_stray_copies_of_a_snapshot_are_left_alone(tmp_path):
    shelf = Folder(tmp_path)
    shelf.write({"a": Snapshot(b"old", b"")})
    (path,) = contents(tmp_path)
    path.rename(path.with_stem(f"{path.stem}.sync-conflict"))
    path.with_name(f"._{path.name}").write_bytes(b"a Mac's metadata")
    shelf.write({"a": Snapshot(b"new", b"")})
    assert list(shelf.records(pytest.fail)) == [("a", b"new")]


def test_snapshots_that_cannot_be_listed_are_not_taken_for_none(tmp_path):
    shelf = Folder(tmp_path)
    (tmp_path / "streams").rmdir()  # No permission would stop root.
    with pytest.raises(OSError, match="streams"):
        list(shelf.records(pytest.fail))


def test_no_cut_or_flipped_byte_gives_a_wrong_snapshot():
    snapshot = Snapshot(b"record", bytes(range(200)))
    data = pack("name", snapshot)
    for index in range(len(data)):
        for damaged in (data[:index], data[:index] + bytes([data[index] ^ 0xFF]) + data[index + 1 :]):
            with pytest.raises(DamagedError):
                unpack(damaged)
    assert unpack(data) == snapshot


def test_any_name_stays_inside_the_folder(tmp_path):
    names = ["../../etc/passwd", "a/b", "a_b", "A/B", "Kühlraum " * 50]
    shelf = Folder(tmp_path)
    shelf.write({name: Snapshot(name.encode(), b"") for name in names})
    assert dict(shelf.records(pytest.fail)) == {name: name.encode() for name in names}
    assert {path.parent for path in contents(tmp_path)} == {tmp_path / "streams"}
