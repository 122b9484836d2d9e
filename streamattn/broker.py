"""How to reach the broker: its URL, login and TLS, and what to say when that fails."""

import socket
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from streamattn.mistakes import UserError
from streamattn.settings import Settings

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_LOGIN_REFUSED = (134, 135)  # paho gives MQTT 5's codes under both versions
_FEATURE_REFUSED = (154, 155)


class Broker:
    """Printing one shows its address, and never its login."""

    def __init__(self, settings: Settings) -> None:
        try:
            url = urlsplit(settings.broker.get_secret_value())
            port = url.port or _PORTS[url.scheme]
            # An unescaped / ? or # in a password would pass the rest of it off as a host or path.
            if url.scheme not in _PORTS or not url.hostname or "@" in url.path + url.query + url.fragment:
                raise ValueError
        except (KeyError, ValueError):
            raise UserError(
                "The broker must be a URL such as mqtt://host:1883 (or mqtts://, ws://, wss://), "
                "with any password percent-encoded."
            ) from None
        secure, websocket = url.scheme in ("mqtts", "wss"), url.scheme in ("ws", "wss")
        if not secure and (settings.ca_file or settings.cert_file):
            raise UserError("ca_file and cert_file need a broker URL that starts mqtts:// or wss://.")
        self._address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._options: dict[str, Any] = {
            "hostname": url.hostname,
            "port": port,
            "username": settings.username or unquote(url.username or "") or None,
            "password": _password(settings) or unquote(url.password or "") or None,
            "transport": "websockets" if websocket else "tcp",
            "websocket_path": (url.path or "/mqtt") + (url.query and f"?{url.query}") if websocket else None,
            "tls_context": _tls(settings) if secure else None,
            "keepalive": settings.keepalive_seconds,
            "socket_options": [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],  # Nagle adds 40 ms to a burst.
        }
        if self._options["password"] and not self._options["username"]:
            raise UserError("A password needs a user name: set STREAMATTN_USERNAME, or put it in the URL.")

    def __str__(self) -> str:
        return self._address

    def client(self, **options: Any) -> aiomqtt.Client:
        return aiomqtt.Client(**self._options, **options)

    def explain(self, error: aiomqtt.MqttError) -> str:
        if isinstance(error, MqttConnectError) and error.rc in _LOGIN_REFUSED:
            return f"The broker at {self} refused the login. Check the user name and password."
        if isinstance(error, MqttConnectError) and error.rc in _FEATURE_REFUSED:
            return f"The broker at {self} must allow QoS 1 and retained messages ({error})."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return f"The certificate of {self} is not trusted ({error}). Check its name, or set ca_file."
        return f"No connection to the broker at {self} ({error}). Check that it runs, or set --broker."


def _password(settings: Settings) -> str | None:
    if settings.password_file:
        return settings.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    return settings.password.get_secret_value() if settings.password else None


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except ssl.SSLError as error:
        raise UserError(f"ca_file, cert_file and key_file must be unencrypted PEM files: {error}") from None
    return context
