import base64
import io
import json
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, ImageOps
from PIL import Image as Pillow
from scenes import glyph, paste, to_bytes

from streamattn.events import Found, Image, Rejected, Sighting
from streamattn.mistakes import UserError
from streamattn.pipeline.images import BadImage, Camera, decode_image

A, K = glyph("A", 24), glyph("K", 24)
PAGE = paste(paste(np.full((60, 90), 25, np.uint8), A, 5, 7), K, 30, 50)
PNG, JPEG = to_bytes(PAGE), to_bytes(PAGE, "JPEG", quality=95)


def saved(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def sideways(*tags):
    """Each tag is its number, type, count and value."""
    entries = [struct.pack("<HHI4s", *tag) for tag in [(ExifTags.Base.Orientation, 3, 1, b"\6"), *tags]]
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + b"".join(entries) + bytes(4)
    return to_bytes(np.rot90(PAGE), "JPEG", quality=95, exif=exif)


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


FORMS = {
    "grey": PNG,
    "16-bit": to_bytes(PAGE.astype(np.uint16) * 257),
    "12 bits of 16": to_bytes(PAGE.astype(np.uint16) * 16),
    **{mode: saved(Pillow.fromarray(PAGE).convert(mode)) for mode in ("P", "LA", "RGB", "RGBA")},
    **{
        f"{mode} JPEG": saved(Pillow.fromarray(PAGE).convert(mode), "JPEG", quality=95)
        for mode in ("RGB", "CMYK")
    },
    "progressive": to_bytes(PAGE, "JPEG", quality=95, progressive=True),
    "sideways": sideways(),
    "text for a number in EXIF": sideways((ExifTags.Base.XResolution, 2, 3, b"72")),
    "a number for text in EXIF": sideways((ExifTags.Base.Software, 11, 1, b"\1")),
    "junk for EXIF": to_bytes(PAGE, exif=b"Exif\0\0not a TIFF header"),
    "padded": JPEG + bytes(100),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.png").write_bytes(to_bytes(A))
    return tmp_path


def seen(camera, attend=()):
    return [found.name for found in camera.identify(Image("gate", 1.0, None, PNG), attend).objects]


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_grey_levels(form):
    assert np.abs(decode_image(FORMS[form]) - PAGE.astype(int)).mean() < 1


@pytest.mark.parametrize("orientation", range(10))
def test_each_orientation_is_turned_as_viewers_turn_it(orientation):
    exif = Pillow.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = to_bytes(PAGE, exif=exif)
    assert np.array_equal(decode_image(data), ImageOps.exif_transpose(Pillow.open(io.BytesIO(data))))


@pytest.mark.parametrize("ink", [0, 255])
def test_an_icon_on_a_transparent_ground_keeps_its_outline(ink):
    icon = np.dstack([np.full_like(A, ink)] * 3 + [A])
    assert np.array_equal(decode_image(to_bytes(icon)), A if ink else 255 - A)


def test_cameras_payloads_are_read_and_their_truncated_forms_refused():
    lines = (Path(__file__).parents[1] / "wire" / "payloads.jsonl").read_text().splitlines()
    samples = [sample for sample in map(json.loads, lines) if sample.get("image")]
    assert samples
    for sample in samples:
        data = base64.b64decode(sample["payload"].split(",")[-1])
        assert list(decode_image(data).shape[::-1]) == sample["image"]
        assert (decode_image(data + bytes(9_000)) == decode_image(data)).all()
        for padding in (0, 9_000):
            with pytest.raises(BadImage):
                decode_image(data[:-40] + bytes(padding))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "bad_image"),
        (b"offline", "bad_image"),
        (JPEG[: len(JPEG) // 2], "bad_image"),
        (PNG[: len(PNG) // 2], "bad_image"),
        (to_bytes(PAGE, "GIF"), "bad_image"),
        (png_claiming(1921, 1080), "too_large"),
        (png_claiming(10_000, 10_000), "too_large"),
        (png_claiming(2**31 - 1, 2**31 - 1), "too_large"),
        (PNG + bytes(16 << 20), "too_large"),
        (JPEG + b"\xff\xda" * 600, "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{len(value)} bytes",
)
@pytest.mark.filterwarnings("error")
def test_bad_images_are_rejected_with_a_reason(folder, data, reason):
    outcome = Camera(folder).identify(Image("gate", 1.0, None, data))
    assert isinstance(outcome, Rejected)
    assert (outcome.subject, outcome.reason) == ("gate", reason)


@settings(max_examples=300)
@given(
    st.sampled_from(list(FORMS)), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4)
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_corrupt_file_is_read_or_refused_and_nothing_else(form, damage):
    data = bytearray(FORMS[form])
    for at, value in damage:
        data[at % len(data)] = value
    with suppress(BadImage):
        assert decode_image(bytes(data)).ndim == 2


def test_an_image_becomes_a_sighting(folder):
    sighting = Camera(folder).identify(Image("gate", 1.5, "cam/gate", PNG))
    assert sighting == Sighting("gate", 1.5, "cam/gate", 60, 90, [Found("a", 5, 7, 24, 24, 1.0, 0)])


def test_attention_orders_objects_and_other_names_are_ignored(folder):
    (folder / "k.png").write_bytes(to_bytes(K))
    camera = Camera(folder)
    assert (seen(camera, ["k", "defrost"]), seen(camera, ["a"])) == (["k", "a"], ["a", "k"])


def test_only_visible_image_files_are_templates(folder):
    (folder / "Big K.JPG").write_bytes(to_bytes(K, "JPEG"))
    (folder / "._a.png").write_bytes(b"resource fork")
    (folder / "notes.txt").write_text("gate")
    (folder / "old.png").mkdir()
    assert Camera(folder).names == {"a", "Big K"}


def test_a_jpeg_saved_by_a_browser_is_a_template(folder):
    (folder / "k.jfif").write_bytes(to_bytes(K, "JPEG", quality=95))
    assert sorted(seen(Camera(folder))) == ["a", "k"]


def test_a_template_in_another_format_is_named(folder):
    (folder / "k.bmp").write_bytes(to_bytes(K, "BMP"))
    with pytest.raises(UserError, match=r"k\.bmp is not a whole PNG or JPEG"):
        Camera(folder)


def test_added_replaced_and_removed_templates_are_picked_up(folder):
    camera = Camera(folder)
    assert not camera.refresh()
    (folder / "k.png").write_bytes(to_bytes(K))
    assert camera.refresh()
    assert sorted(seen(camera)) == ["a", "k"]
    (folder / "a.png").write_bytes(to_bytes(glyph("Z", 24)))
    assert camera.refresh()
    assert seen(camera) == ["k"]
    for path in folder.glob("*.png"):
        path.unlink()
    assert camera.refresh()
    assert (camera.names, seen(camera)) == (set(), [])
    assert "holds no templates" in camera.problems[0]


def test_a_half_written_template_is_reported_once_and_takes_nothing_down(folder):
    camera = Camera(folder)
    (folder / "a.png").write_bytes(to_bytes(A)[:50])
    (folder / "k.png").write_bytes(to_bytes(K)[:50])
    assert (camera.refresh(), camera.refresh()) == (True, False)
    assert (len(camera.problems), seen(camera)) == (2, ["a"])
    (folder / "a.png").write_bytes(to_bytes(A))
    (folder / "k.png").write_bytes(to_bytes(K))
    assert camera.refresh()
    assert (camera.problems, camera.names) == ([], {"a", "k"})


def test_a_folder_that_goes_away_for_a_while_keeps_its_templates(folder):
    camera = Camera(folder)
    away = folder.rename(folder.with_suffix(".away"))
    assert (camera.refresh(), camera.refresh(), seen(camera)) == (True, False, ["a"])
    away.rename(folder)
    assert (camera.refresh(), camera.problems) == (True, [])


def test_a_template_too_many_displaces_no_other(tmp_path):
    for number in range(64):
        (tmp_path / f"k{number}.png").write_bytes(to_bytes(K))
    camera = Camera(tmp_path)
    (tmp_path / "a.png").write_bytes(to_bytes(A))
    assert (camera.refresh(), camera.refresh()) == (True, False)
    assert len(camera.names - {"a"}) == 64
    assert "Remove a.png" in camera.problems[0]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("bad.png", b"text", "bad.png is not a whole PNG or JPEG"),
        ("flat.png", to_bytes(0 * A), "flat.png is nearly flat"),
        ("huge.png", to_bytes(np.tile(A, (6, 6))), "huge.png is 144x144"),
        ("a.jpg", to_bytes(A, "JPEG"), "named 'a'"),
        ("n" * 65 + ".png", to_bytes(A), "at most 64"),
    ],
    ids=["corrupt", "flat", "huge", "twice", "long"],
)
def test_an_unusable_template_stops_the_start(folder, name, data, message):
    (folder / name).write_bytes(data)
    with pytest.raises(UserError, match=message):
        Camera(folder)


def test_a_missing_or_empty_folder_stops_the_start(tmp_path):
    with pytest.raises(UserError, match="Cannot list"):
        Camera(tmp_path / "missing")
    with pytest.raises(UserError, match="holds no templates"):
        Camera(tmp_path)
