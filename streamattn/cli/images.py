"""Commands on image files."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamattn.mistakes import UserError, near_miss, printable, require_extra
from streamattn.replay.progress import compile_notice
from streamattn.replay.targets import Targets


def identify(
    image: Annotated[Path, Argument(metavar="IMAGE", help="A PNG or JPEG file.")],
    templates: Annotated[
        Path, Option(metavar="DIR", help="A folder of images, each named after its object.")
    ],
    attend: Annotated[
        list[str] | None, Option(metavar="NAME", help="Put this template first. May be repeated.")
    ] = None,
    limit: Annotated[int, Option(help="The most objects to report.")] = 8,
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the boxes and the networks' activity.")
    ] = None,
) -> None:
    """Find templates in an image."""
    require_extra("vision", "Identifying images")
    Targets(plot=plot).check([image])
    if plot and plot.resolve().parent == templates.resolve():
        raise UserError(f"{plot} would be taken for a template. Put the plot in another folder.")
    from streamattn.pipeline.images import Camera, read_image

    pixels = read_image(image)
    with compile_notice():
        identifier = Camera(templates).identifier
    assert identifier is not None, "a camera starts with templates"
    for name in attend or ():
        if name not in identifier.names:
            raise UserError(f"{templates} has no template named {name!r}.{near_miss(name, identifier.names)}")
    try:
        fixations = identifier.explain(pixels, limit, attend)
    except ValueError as error:
        raise UserError(str(error)) from error

    matches = [fixation.match for fixation in fixations]
    if as_json:
        print(json.dumps([match._asdict() for match in matches]))
    elif matches:
        width = max(len("name"), *(len(match.name) for match in matches))
        print(f"{'name':{width}}   row   col     size  score  steps")
        for match in matches:
            box = f"{match.row:5} {match.col:5} {f'{match.width}x{match.height}':>8}"
            print(f"{match.name:{width}} {box} {match.score:6.3f} {match.steps:6}")
    else:
        print("Nothing found.")
    if plot:
        from streamattn.replay.plot_objects import plot_objects

        plot_objects(pixels, fixations, plot)


def learn_templates(
    scenes: Annotated[Path, Argument(metavar="SCENES", help="A folder of unlabelled PNG or JPEG files.")],
    size: Annotated[int, Option(metavar="N", help="Pixels on a template's side: just enough for an object.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the templates.")],
    limit: Annotated[int, Option(help="The most templates to learn.")] = 8,
) -> None:
    """Learn templates from the objects that recur in a folder of scenes."""
    require_extra("vision", "Learning templates")
    from PIL import Image

    from streamattn import saim
    from streamattn.pipeline.images import image_files, read_image

    paths = image_files(scenes)
    if out.resolve() == scenes.resolve():
        raise UserError(f"--out would mix templates with the scenes in {scenes}. Choose another folder.")
    if out.is_file():
        raise UserError(f"{out} is a file. Give --out a folder for the templates.")
    if earlier := next(out.glob("template-*.png"), None):
        raise UserError(f"{earlier} exists. Rename or remove earlier templates, or choose another --out.")
    try:
        with compile_notice():
            learned = saim.learn_templates(map(read_image, paths), size, limit)
    except ValueError as error:
        raise UserError(f"Cannot learn from {scenes}: {error}") from error
    if not learned:
        raise UserError(f"Nothing of {size} pixels recurs in {scenes}. Try another --size, or add scenes.")
    out.mkdir(parents=True, exist_ok=True)
    for number, template in enumerate(learned, 1):
        path = out / f"template-{number}.png"
        Image.fromarray(template.pixels).save(path)
        print(f"{printable(str(path))}: in {template.scenes} of {len(paths)} scenes")
