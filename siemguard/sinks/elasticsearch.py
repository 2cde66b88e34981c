"""Data streams in Elasticsearch 8 and 9 and in OpenSearch, through the bulk API."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from elastic_transport import Transport, TransportError
from elastic_transport.client_utils import url_to_node_config

from siemguard.config import ElasticsearchOutput
from siemguard.errors import SiemguardError
from siemguard.secrets import reveal
from siemguard.sinks import mapping
from siemguard.sinks.sink import SinkError

_ALREADY_THERE, _BAD_DOCUMENT, _TOO_LARGE = 409, 400, 413


def authorization(output: ElasticsearchOutput) -> dict[str, str]:
    if output.api_key:
        return {"authorization": f"ApiKey {reveal(output.api_key)}"}
    if output.password:
        pair = f"{output.username}:{reveal(output.password)}".encode()
        return {"authorization": f"Basic {base64.b64encode(pair).decode()}"}
    return {}


def _cause(body: Any) -> str:
    error = body.get("error", body) if isinstance(body, dict) else body
    return (
        f"{error.get('type')}: {error.get('reason')}" if isinstance(error, dict) else str(error)
    )[:300]


class ElasticsearchSink:
    def __init__(self, output: ElasticsearchOutput) -> None:
        self._namespace = output.namespace
        # Plain media types, which the official client does not send and OpenSearch needs.
        self._headers = {"accept": "application/json", **authorization(output)}
        node = url_to_node_config(output.url, use_default_ports_for_scheme=True)
        node = node.replace(request_timeout=30)
        if output.ca_file and node.scheme == "https":
            node = node.replace(ca_certs=str(output.ca_file))
        try:
            self._transport = Transport([node], max_retries=0)
        except ValueError as error:
            raise SiemguardError(f"{output.ca_file or output.url}: {error}") from error
        self._is_prepared = False

    def request(
        self, method: str, path: str, body: Any = None, tolerate: tuple[int, ...] = ()
    ) -> tuple[int, Any]:
        media = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        headers = self._headers | {"content-type": media}
        try:
            meta, reply = self._transport.perform_request(method, path, body=body, headers=headers)
        except TransportError as error:
            raise SinkError(str(error.errors[0] if error.errors else error)) from error
        if meta.status >= 300 and meta.status not in tolerate:
            raise SinkError(f"HTTP {meta.status} for {method} {path}: {_cause(reply)}")
        return meta.status, reply

    def check(self) -> str:
        status, reply = self.request("GET", "/", tolerate=(403,))
        if status == 403:
            return "accepts the credentials, which may not ask its version"
        if not isinstance(reply, dict) or "version" not in reply:
            raise SinkError("it does not answer as Elasticsearch or OpenSearch does")
        return (
            f"{reply['version'].get('distribution', 'elasticsearch')} {reply['version']['number']}"
        )

    def install(self, retention_days: int | None = None) -> None:
        self.request("PUT", f"/_ingest/pipeline/{mapping.NAME}", mapping.PIPELINE)
        self.request(
            "PUT", f"/_index_template/{mapping.NAME}", mapping.index_template(retention_days)
        )

    def send(self, events: Sequence[str]) -> dict[int, str]:
        if not self._is_prepared:
            # A key that may only write gets 403, and relies on `siemguard setup`.
            if (
                self.request("GET", f"/_index_template/{mapping.NAME}", tolerate=(403, 404))[0]
                == 404
            ):
                self.install()
            self._is_prepared = True
        body = "".join(map(self._lines, events)).encode()
        status, reply = self.request("POST", "/_bulk", body, tolerate=(_TOO_LARGE,))
        if status == _TOO_LARGE:
            if not (half := len(events) // 2):
                return {0: "HTTP 413: the event is too large"}
            return self.send(events[:half]) | {
                half + at: why for at, why in self.send(events[half:]).items()
            }
        if not isinstance(reply, dict) or len(reply.get("items", ())) != len(events):
            raise SinkError("the reply is not one to a bulk request")
        refused = {}
        for at, item in enumerate(each["create"] for each in reply["items"]):
            if item["status"] == _BAD_DOCUMENT or item.get("failure_store") == "used":
                refused[at] = _cause(item)
            elif item["status"] >= 300 and item["status"] != _ALREADY_THERE:
                raise SinkError(f"HTTP {item['status']} for an event: {_cause(item)}")
        return refused

    def _lines(self, text: str) -> str:
        event = json.loads(text)
        event["data_stream"]["namespace"] = self._namespace
        stream = f"logs-{event['data_stream']['dataset']}-{self._namespace}"
        action = {"create": {"_index": stream, "_id": event["event"]["id"]}}
        return f"{json.dumps(action)}\n{json.dumps(event)}\n"
