"""The commands that run the service."""

from pathlib import Path
from typing import Annotated

from typer import Option

from streamattn.cli import options
from streamattn.mistakes import require_extra

State = Annotated[
    Path | None, Option(metavar="DIR", help="Where models are kept.  [default: the user's state folder]")
]
Subscribe = Annotated[
    list[str] | None, Option(metavar="FILTER", help="Devices' own topics to learn, such as '#'. Repeatable.")
]
Nats = Annotated[
    str | None,
    Option(metavar="URL", help="NATS servers, separated by commas.  [default: nats://127.0.0.1:4222]"),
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


def gateway(
    nats: Nats = None,
    broker: options.Broker = None,
    subscribe: Subscribe = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="FILTER", help="Take just these topics, leaving others to other gateways."),
    ] = None,
    http: options.Http = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """The half of serve that takes messages from MQTT into NATS JetStream."""
    require_extra("cluster", "A gateway")
    from streamattn.cluster.gateway import run_gateway
    from streamattn.service.lifecycle import run_until_signalled
    from streamattn.settings import load_settings

    settings = load_settings(config, nats=nats, broker=broker, subscribe=subscribe, http=http, prefix=prefix)
    run_until_signalled(lambda stop: run_gateway(settings, only or [], stop))


def worker(
    nats: Nats = None,
    partition: Annotated[
        str,
        Option(metavar="K/N", help="This is worker K of N, with K from 0."),
    ] = "0/1",
    broker: options.Broker = None,
    http: options.Http = None,
    templates: options.Templates = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """The half of serve that learns from NATS JetStream and publishes to MQTT."""
    require_extra("cluster", "A worker")
    from streamattn.cluster.partitions import run_worker
    from streamattn.service.lifecycle import run_until_signalled
    from streamattn.settings import load_settings

    settings = load_settings(config, nats=nats, broker=broker, http=http, templates=templates, prefix=prefix)
    run_until_signalled(lambda stop: run_worker(settings, partition, stop))
