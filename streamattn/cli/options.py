"""Flags that several commands share. None means that the flag was not given."""

from pathlib import Path
from typing import Annotated

from typer import Option

Broker = Annotated[
    str | None,
    Option(metavar="URL", help="mqtt://, mqtts://, ws:// or wss://.  [default: mqtt://127.0.0.1:1883]"),
]
Config = Annotated[
    Path | None, Option(metavar="FILE", envvar="STREAMATTN_CONFIG", help="A TOML file of settings.")
]
Prefix = Annotated[
    str | None, Option(metavar="TOPIC", help="The prefix of the service's topics.  [default: streamattn/]")
]
Http = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The service's HTTP address.  [default: 127.0.0.1:9474]")
]
Templates = Annotated[Path | None, Option(metavar="DIR", help="A folder of named images to identify.")]
Seconds = Annotated[float | None, Option(min=0, help="Stop after this long.")]
