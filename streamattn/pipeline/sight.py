"""How streams and the camera meet. Nothing here needs the vision extra until templates are set."""

from typing import TYPE_CHECKING

from streamattn.events import Image
from streamattn.mistakes import require_extra
from streamattn.settings import Settings
from streamattn.streams import Hub

if TYPE_CHECKING:
    from streamattn.pipeline.images import Camera

NO_TEMPLATES = "there is nothing to look for in images: give --templates"


def open_camera(settings: Settings) -> "Camera | None":
    if settings.templates is None:
        return None
    require_extra("vision", "Identifying images")
    from streamattn.pipeline.images import Camera

    return Camera(settings.templates)


def sought(camera: "Camera", hub: Hub, image: Image) -> list[str]:
    """The templates that this image's stream attends to."""
    record = hub.records.get(image.stream)
    return [name for name in record.attended_names(image.received) if name in camera.names] if record else []
