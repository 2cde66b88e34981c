"""RFC 5424 syslog over UDP, TCP or TLS."""

import json
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from siemguard.config import SyslogOutput
from siemguard.errors import SiemguardError
from siemguard.sinks.cef import to_cef

_LOCAL0 = 16
_SEVERITIES = {99: 2, 73: 3, 47: 4, 21: 5}  # event.severity to critical, error, warning, notice
_INFORMATIONAL = 6
_TIMEOUT = 10.0

# What a long event loses, first things first.
_DISPENSABLE = (
    "siemguard.explanation", "siemguard.drift.moved", "siemguard.drift.detectors",
    "threat", "event.reason", "related", "observer", "network", "data_stream", "tags",
    "siemguard.input",
)  # fmt: skip


class SyslogSink:
    def __init__(self, output: SyslogOutput) -> None:
        self._output, url = output, urlsplit(output.url)
        self._is_udp = url.scheme == "udp"
        self._address = url.hostname or "", url.port or (6514 if url.scheme == "tls" else 514)
        self._hostname = socket.gethostname()
        try:
            self._tls = (
                ssl.create_default_context(cafile=output.ca_file) if url.scheme == "tls" else None
            )
        except OSError as error:
            raise SiemguardError(f"{output.ca_file}: {error.strerror}") from error

    def _connect(self) -> socket.socket:
        if self._is_udp:
            family, kind, _, _, address = socket.getaddrinfo(
                *self._address, type=socket.SOCK_DGRAM
            )[0]
            connection = socket.socket(family, kind)
            connection.connect(address)
            return connection
        connection = socket.create_connection(self._address, _TIMEOUT)
        return (
            self._tls.wrap_socket(connection, server_hostname=self._address[0])
            if self._tls
            else connection
        )

    def check(self) -> str:
        self._connect().close()
        return (
            "resolves; UDP cannot tell whether anything listens"
            if self._is_udp
            else "accepts connections"
        )

    def send(self, events: Sequence[str]) -> dict[int, str]:
        messages = [self._message(json.loads(event)) for event in events]
        with self._connect() as connection:
            for message in filter(None, messages):
                connection.sendall(self._framed(message))
            self._confirm(connection)
        return {at: "too long for max_bytes" for at, message in enumerate(messages) if not message}

    def _framed(self, message: bytes) -> bytes:
        if self._is_udp:
            return message
        return (
            message + b"\n"
            if self._output.framing == "newline"
            else b"%d %s" % (len(message), message)
        )

    def _confirm(self, connection: socket.socket) -> None:
        """Syslog has no acknowledgement, but a server closes cleanly only once it has read all."""
        with suppress(TimeoutError, ssl.SSLEOFError):  # some servers never close, or not politely
            connection.settimeout(0.05 if self._is_udp else 2)
            if isinstance(connection, ssl.SSLSocket):
                connection.unwrap()
                return
            if not self._is_udp:
                connection.shutdown(socket.SHUT_WR)
            connection.recv(1)  # over UDP, this raises if the port was found closed

    def _message(self, event: dict[str, Any]) -> bytes | None:
        own = event["event"]
        severity = _SEVERITIES[own["severity"]] if own["kind"] == "alert" else _INFORMATIONAL
        stream = own["dataset"].removeprefix("siemguard.")
        priority = 8 * _LOCAL0 + severity
        header = f"<{priority}>1 {event['@timestamp']} {self._hostname} siemguard - {stream} - "
        for field in (*_DISPENSABLE, ""):
            body = (
                to_cef(event)
                if self._output.format == "cef"
                else json.dumps(event, separators=(",", ":"))
            )
            if len(message := (header + body).encode()) <= self._output.max_bytes:
                return message
            *parents, name = field.split(".")
            holder = event
            for parent in parents:
                holder = holder.get(parent, {})
            holder.pop(name, None)
            event["siemguard"]["shortened"] = True
        return None
