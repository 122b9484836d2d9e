"""The commands that run the service."""

from pathlib import Path
from typing import Annotated

from typer import Option

from streamattn.cli import options

State = Annotated[
    Path | None, Option(metavar="DIR", help="Where models are kept.  [default: the user's state folder]")
]
Subscribe = Annotated[
    list[str] | None, Option(metavar="FILTER", help="Devices' own topics to learn, such as '#'. Repeatable.")
]


def serve(
    broker: options.Broker = None,
    subscribe: Subscribe = None,
    state: State = None,
    http: options.Http = None,
    templates: options.Templates = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Learn live MQTT streams, and publish errors, alerts and metrics."""
    from streamattn.service.lifecycle import run_until_signalled
    from streamattn.service.monitor import Monitor
    from streamattn.service.serve import serve
    from streamattn.settings import load_settings

    settings = load_settings(
        config, broker=broker, subscribe=subscribe, state=state, http=http, templates=templates, prefix=prefix
    )
    run_until_signalled(lambda stop: serve(settings, Monitor(settings), stop))


def demo(seconds: options.Seconds = None) -> None:
    """Watch it learn: an embedded broker, the real service and simulated sensors."""
    from streamattn.demo.stage import perform
    from streamattn.service.lifecycle import run_until_signalled

    run_until_signalled(lambda stop: perform(seconds, stop))
