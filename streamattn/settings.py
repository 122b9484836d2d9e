"""Every setting. A flag beats a STREAMATTN_* variable, which beats the TOML file."""

import os
import tomllib
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from platformdirs import user_state_path
from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from streamattn.mistakes import UserError, near_miss

_ENV_PREFIX = "STREAMATTN_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_ENV_PREFIX, env_ignore_empty=True, frozen=True)

    broker: SecretStr = SecretStr("mqtt://127.0.0.1:1883")  # A URL can hold a password.
    username: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: str | None = None
    keepalive_seconds: int = Field(15, ge=1, le=65_535)

    prefix: str = "streamattn/"
    subscribe: Annotated[list[str], NoDecode] = []
    rules: list[dict[str, Any]] = []
    feeds: dict[str, str] = {}
    templates: Path | None = None
    seed: int = Field(0, ge=0, lt=2**32)

    state: Path = Field(default_factory=lambda: user_state_path("streamattn"))
    http: str = "127.0.0.1:9474"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    nats: SecretStr = SecretStr("nats://127.0.0.1:4222")
    partitions: int = Field(16, ge=1, le=256)

    max_streams: int = Field(100_000, ge=1)
    memory_mb: int = Field(500, ge=1)
    stream_memory_mb: int = Field(64, ge=4)
    metric_streams: int = Field(1_000, ge=0)
    series_expiry_seconds: float = Field(86_400, gt=0)

    def lane(self, stream: str) -> str:
        """The stream that this one is fed from in the end, or else itself."""
        feeds = self.feeds
        while stream in feeds:
            stream = feeds[stream]
        return stream

    @field_validator("protocol", "log_level", mode="before")
    @classmethod
    def _as_lower_case_text(cls, value: object) -> str:
        return str(value).lower()

    @field_validator("subscribe", mode="before")
    @classmethod
    def _one_filter_or_many(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return msgspec.json.decode(value) if value.startswith("[") else [value]

    @field_validator("state", "templates", "password_file", "ca_file", "cert_file", "key_file", mode="before")
    @classmethod
    def _expand_home(cls, value: object) -> object:
        return Path(value).expanduser() if isinstance(value, str) else value

    @field_validator("prefix")
    @classmethod
    def _topic_prefix(cls, value: str) -> str:
        if not value.strip("/") or not value.isprintable() or set(value) & set("+#"):
            raise ValueError("it must be a topic with no wildcard, such as streamattn/")
        return value.removesuffix("/") + "/"

    @field_validator("http")
    @classmethod
    def _host_and_port(cls, value: str) -> str:
        value = value.removeprefix("http://").removesuffix("/")
        host, _, port = value.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
            raise ValueError("it must be HOST:PORT, such as 127.0.0.1:9474")
        return value

    @field_validator("feeds")
    @classmethod
    def _no_cycle(cls, feeds: dict[str, str]) -> dict[str, str]:
        for name in (*feeds, *feeds.values()):
            if not name or not name.isprintable() or set(name) & set("+#"):
                raise ValueError(f"{name!r} is not a stream's name")
        try:
            TopologicalSorter({upper: [lower] for upper, lower in feeds.items()}).prepare()
        except CycleError as error:
            raise ValueError(
                f"the streams feed each other in a cycle: {' -> '.join(error.args[1])}"
            ) from None
        return feeds


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None or empty were not given."""
    _check_variable_names()
    given = {key: value for key, value in flags.items() if value not in (None, [])}
    try:
        return Settings(**{**_read_file(config), **EnvSettingsSource(Settings)(), **given})
    except SettingsError as error:
        raise UserError(f"{error}: write it as JSON.") from None
    except ValidationError as error:
        # Only the name and the rule, since the value may be a secret.
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        raise UserError(
            f"The setting {name} is wrong: {first['msg'].removeprefix('Value error, ')}."
        ) from None


def _read_file(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    try:
        table = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{config} is not valid TOML in UTF-8: {error}.") from None
    for key in table:
        if key not in Settings.model_fields:
            raise UserError(
                f"{config}: there is no setting {key!r}.{near_miss(key.lower(), Settings.model_fields)}"
            )
    return table


def _check_variable_names() -> None:
    # Kubernetes sets variables of its own under our prefix, so only a near miss is a mistake.
    known = [_ENV_PREFIX + name.upper() for name in Settings.model_fields]
    for variable in os.environ:
        if variable.startswith(_ENV_PREFIX) and variable.upper() not in known:
            for meant in get_close_matches(variable, known, n=1, cutoff=0.92):
                raise UserError(f"There is no setting {variable}. Did you mean {meant}?")
