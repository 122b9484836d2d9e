"""The commands that talk to a running service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from streamattn.cli import options
from streamattn.mistakes import UserError

if TYPE_CHECKING:
    from streamattn.settings import Settings

Stream = Annotated[str, Argument(help="The stream's name.")]
Name = Annotated[str, Argument(help="The pattern's name.")]
Duration = Annotated[float | None, Option(help="End by itself after this long.")]


def teach(
    stream: Stream,
    name: Name,
    next_steps: Annotated[int | None, Option("--next", metavar="N", help="Bind the next N steps.")] = None,
    last: Annotated[int | None, Option(metavar="N", help="Bind the last N steps.")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="Bind from this time: epoch seconds, or ISO 8601.")
    ] = None,
    end: Annotated[str | None, Option("--to", metavar="TIME", help="Bind up to this time.")] = None,
    broker: options.Broker = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Bind some of a stream's steps to a name, as one presentation. Three are enough."""
    span = {"next": next_steps, "last": last, "from": _epoch(start), "to": _epoch(end)}
    _send(_settings(config, broker, prefix), stream, "teach", {"name": name, **span})


def attend(
    stream: Stream,
    name: Name,
    seconds: Duration = None,
    broker: options.Broker = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Let a taught pattern through although it is predicted."""
    _send(_settings(config, broker, prefix), stream, "attend", {"name": name, "seconds": seconds})


def release(
    stream: Stream,
    name: Name,
    broker: options.Broker = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Stop attending to a pattern."""
    _send(_settings(config, broker, prefix), stream, "release", {"name": name})


def forget(
    stream: Stream,
    name: Name,
    broker: options.Broker = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Drop a pattern's binding."""
    _send(_settings(config, broker, prefix), stream, "forget", {"name": name})


def control(
    stream: Stream,
    op: Annotated[str, Argument(help="status, mute, unmute, freeze, learn, set or reset.")],
    seconds: Duration = None,
    sensitivity: Annotated[str | None, Option(help="For set: low, normal or high.")] = None,
    direction: Annotated[str | None, Option(help="For set: both, up or down.")] = None,
    min_deviation: Annotated[float | None, Option(help="For set: ignore smaller deviations.")] = None,
    low: Annotated[float | None, Option(help="For set: alert below this.")] = None,
    high: Annotated[float | None, Option(help="For set: alert above this.")] = None,
    clear: Annotated[
        list[str] | None, Option(metavar="KEY", help="For set: restore this key's default.")
    ] = None,
    broker: options.Broker = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Send an operator's command to a stream."""
    keys = {
        "sensitivity": sensitivity,
        "direction": direction,
        "min_deviation": min_deviation,
        "low": low,
        "high": high,
    }
    cleared = [key.replace("-", "_") for key in clear or ()]
    if not set(cleared) <= keys.keys():
        raise UserError("--clear takes sensitivity, direction, min-deviation, low or high.")
    _send(_settings(config, broker, prefix), stream, op, {"seconds": seconds} | keys, cleared)


def watch(
    stream: Annotated[str, Argument(help="A stream's name, or an MQTT filter of names.")] = "#",
    seconds: options.Seconds = None,
    broker: options.Broker = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Show live error cells, surprise and alerts."""
    import asyncio

    from streamattn.view import watch

    asyncio.run(watch(_settings(config, broker, prefix), stream, seconds))


def streams(
    http: options.Http = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    config: options.Config = None,
) -> None:
    """List each stream's kind, warm-up, surprise and attention."""
    import json
    from http.client import HTTPException
    from urllib.request import ProxyHandler, build_opener

    from rich.console import Console

    from streamattn.settings import load_settings
    from streamattn.view import stream_table

    address = load_settings(config, http=http).http
    try:
        with build_opener(ProxyHandler({})).open(f"http://{address}/streams", timeout=30) as response:
            described = json.load(response)
    except (OSError, ValueError, HTTPException) as error:
        raise UserError(
            f"No service answers at {address} ({error}). Start `streamattn serve`, or set --http."
        ) from None
    if as_json:
        print(json.dumps(described))
    else:
        console = Console()
        Console(width=None if console.is_terminal else 1_000).print(stream_table(described))


def _settings(config: Path | None, broker: str | None, prefix: str | None) -> "Settings":
    from streamattn.settings import load_settings

    return load_settings(config, broker=broker, prefix=prefix)


def _send(
    settings: "Settings", stream: str, op: str, flags: dict[str, Any], cleared: list[str] | None = None
) -> None:
    import asyncio
    import json

    from streamattn.client import Client

    async def ask() -> dict[str, Any]:
        keys: dict[str, Any] = {
            key: value for key, value in flags.items() if value is not None
        } | dict.fromkeys(cleared or ())
        async with Client(settings) as client:
            return await client.command(stream, op, **keys)

    reply = asyncio.run(ask())
    del reply["id"], reply["error"]
    print(json.dumps(reply, indent=2 if op == "status" else None))


def _epoch(text: str | None) -> float | None:
    """A time with no zone is local, as people type it."""
    from datetime import datetime

    if text is None:
        return None
    try:
        return (
            float(text) if text.replace(".", "", 1).isdecimal() else datetime.fromisoformat(text).timestamp()
        )
    except ValueError:
        raise UserError(f"{text!r} is not a time. Write epoch seconds, or 2027-01-31T14:30.") from None
