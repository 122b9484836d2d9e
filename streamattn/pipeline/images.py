"""Image files and a folder of templates, for the service and the commands alike."""

import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamattn import limits
from streamattn.events import Found, Image, Reason, Rejected, Sighting
from streamattn.mistakes import UserError, require_extra
from streamattn.saim import Identifier, Template
from streamattn.saim.pixels import MAX_PIXELS, MAX_TEMPLATES
from streamattn.saim.published import TWO

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_OBJECTS = 64  # reported for one image

_SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif"}
# Pictures that we can't read are listed too, so that they are refused by name and not passed over.
_SUFFIXES |= {".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp"}
_JPEG_START, _JPEG_SCAN = b"\xff\xd8", b"\xff\xda"
_MAX_SCANS = 500  # Each scan of a progressive JPEG is a pass over the whole image. Encoders write about ten.
_ORIENTATION = 274  # the EXIF tag

# Pillow warns of broken metadata, in lines that would spoil the JSON log.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin")


class BadImage(UserError):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def decode_image(data: bytes, what: str = "The image") -> NDArray[np.uint8]:
    """The grey levels of a PNG or JPEG, upright. Its size is checked before any pixel is decoded."""
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile

    is_jpeg = data.startswith(_JPEG_START)
    if len(data) > limits.IMAGE_BYTES:
        raise BadImage("too_large", f"{what} is over {limits.IMAGE_BYTES >> 20} MiB. Scale it down.")
    if is_jpeg and data.count(_JPEG_SCAN) > _MAX_SCANS:
        raise BadImage("too_large", f"{what} has over {_MAX_SCANS} scans. Save it as a baseline JPEG.")
    try:
        data = data.rstrip(b"\0")  # A camera's padding would decode as the rest of a picture that was cut.
        # Not Image.open, which prints a warning about a huge image before we can refuse it.
        file = (JpegImageFile if is_jpeg else PngImageFile)(io.BytesIO(data))
        if file.width * file.height > MAX_PIXELS:
            raise BadImage(
                "too_large",
                f"{what} is {file.width}x{file.height}, more pixels than 1920x1080. Scale it down.",
            )
        file.draft("L", None)
        return _upright(_grey(file), file)
    except BadImage:
        raise
    except Exception as error:  # Pillow's parsers raise every kind, and one picture must not end the service.
        raise BadImage("bad_image", f"{what} is not a whole PNG or JPEG ({error}).") from error


def _grey(picture: "Picture") -> NDArray[np.uint8]:
    if picture.mode == "I;16":  # Pillow's own conversion clips at 255.
        levels = np.asarray(picture)  # Industrial cameras fill only the low 10 or 12 bits.
        return np.asarray(levels >> (4 if levels.max() < 1 << 12 else 8), np.uint8)
    if picture.has_transparency_data:
        return _flatten(np.asarray(picture.convert("RGBA").convert("LA")))
    return np.asarray(picture.convert("L"))


def _upright(grey: NDArray[np.uint8], picture: "Picture") -> NDArray[np.uint8]:
    """Not Pillow's exif_transpose, which writes every tag back, and fails on one of the wrong type."""
    orientation = 1
    with suppress(Exception):  # The pixels are good, whatever the metadata.
        orientation = picture.getexif().get(_ORIENTATION, 1)
    turned = grey.T if orientation in (5, 6, 7, 8) else grey
    down, right = -1 if orientation in (3, 4, 7, 8) else 1, -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(turned[::down, ::right])


def _flatten(layers: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Lay grey and alpha over black or white, whichever the visible pixels stand out from."""
    grey, alpha = layers[..., 0].astype(np.float32), layers[..., 1] / np.float32(255)
    backdrop = 0 if (grey * alpha).sum() > 128 * alpha.sum() else 255
    return np.asarray(np.rint(backdrop + alpha * (grey - backdrop)), np.uint8)


def read_image(path: Path) -> NDArray[np.uint8]:
    try:
        with path.open("rb") as file:
            return decode_image(file.read(limits.IMAGE_BYTES + 1), str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def image_files(folder: Path) -> list[Path]:
    """The pictures in a folder, in order, without hidden ones."""
    try:
        paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES)
        return [path for path in paths if not path.name.startswith(".") and path.is_file()]
    except OSError as error:
        raise UserError(
            f"Cannot list {folder}: {error.strerror}. Give a folder of PNG or JPEG files."
        ) from error


class _File(NamedTuple):
    version: tuple[int, ...]
    template: Template | None  # the last version that could be used
    problem: str | None


class Camera:
    """Turns images into sightings of the templates in a folder, each named after its file.

    `identify` may run on one thread while another calls `refresh`.
    """

    def __init__(self, folder: Path) -> None:
        require_extra("vision", "Identifying images")
        self.folder = folder
        self.identifier: Identifier | None = None  # None while the folder has no usable template
        self.problems: list[str] = []  # what is wrong with the folder now, a line each
        self._files: dict[Path, _File] = {}
        self.refresh()
        if self.problems:
            raise UserError(self.problems[0])
        # Compiling holds the interpreter for seconds, so it happens here and not at the first image.
        Identifier({"two": 255 * TWO}).identify(255 * TWO)

    @property
    def names(self) -> frozenset[str]:
        identifier = self.identifier
        return frozenset(identifier.names if identifier else ())

    def refresh(self) -> bool:
        """Pick up the folder's changes, and say whether the templates or `problems` changed.

        A file that turns unreadable, as it does while being written, keeps its last good template.
        """
        try:
            files = {path: self._load(path) for path in image_files(self.folder)}
        except (UserError, OSError) as error:
            before, self.problems = self.problems, [str(error)]
            return before != self.problems
        templates, problems = self._choose(files)
        if (files, problems) == (self._files, self.problems):
            return False
        self._files, self.problems = files, problems
        self.identifier = Identifier(templates) if templates else None
        return True

    def identify(self, image: Image, attend: Sequence[str] = ()) -> Sighting | Rejected:
        """Names in `attend` that are not templates are ignored."""
        try:
            pixels = decode_image(image.data)
        except BadImage as error:
            return Rejected(image.stream, error.reason, str(error))
        objects = []
        if identifier := self.identifier:
            matches = identifier.identify(pixels, MAX_OBJECTS, set(attend).intersection(identifier.names))
            objects = [Found(*match) for match in matches]
        height, width = pixels.shape
        return Sighting(image.stream, image.received, image.source, height, width, objects)

    def _load(self, path: Path) -> _File:
        status, known = path.stat(), self._files.get(path)
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if known and known.version == version:
            return known
        try:
            return _File(version, Template(read_image(path), str(path)), None)
        except (UserError, ValueError) as error:
            return _File(version, known.template if known else None, str(error))

    def _choose(self, files: dict[Path, _File]) -> tuple[dict[str, Template], list[str]]:
        templates: dict[str, Template] = {}
        problems = [file.problem for file in files.values() if file.problem]
        serving = self.names  # These go first, so that a file too many displaces none of them.
        for path in sorted(files, key=lambda path: path.stem not in serving):
            name, template = path.stem, files[path].template
            if template is None:
                continue
            if name in templates:
                problems.append(f"Two files in {self.folder} are named {name!r}. Rename or remove one.")
            elif len(name) > limits.WORD_LENGTH or not name.isprintable():
                problems.append(
                    f"Rename {path}: a name has at most {limits.WORD_LENGTH} printable characters."
                )
            elif len(templates) == MAX_TEMPLATES:
                problems.append(f"{self.folder} holds over {MAX_TEMPLATES} templates. Remove {path.name}.")
            else:
                templates[name] = template
        if not files:
            problems.append(
                f"{self.folder} holds no templates. Add a PNG or JPEG of each object, named after it."
            )
        return templates, problems
