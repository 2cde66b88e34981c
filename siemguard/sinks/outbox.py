"""Events on disk until every output has them. Each output has its own place in the queue."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from siemguard.storage import Storage

_BATCH = 500
_BEHIND_ALL = "(SELECT coalesce(min(seq), 0) FROM cursors)"


class Queued(NamedTuple):
    seq: int  # 0 for a rejected event that is tried again
    id: str
    body: str


class Outbox:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def add(self, events: Sequence[tuple[str, str, str]]) -> int:
        """Each is an id, a kind and a body. Known ids are ignored, so a replay is harmless."""
        rows = [(event_id, kind, time.time(), body) for event_id, kind, body in events]
        with self._storage.transaction():
            return self._storage.run_each(
                "INSERT OR IGNORE INTO outbox VALUES (NULL, ?, ?, ?, ?)", rows
            )

    def register(self, sinks: Sequence[str]) -> None:
        """A new output starts with what some earlier one has not yet been sent."""
        with self._storage.transaction():
            start = self._storage.one(f"SELECT {_BEHIND_ALL}")
            self._storage.run_each(
                "INSERT OR IGNORE INTO cursors VALUES (?, ?, 0)", [(s, start) for s in sinks]
            )
            self._storage.run(
                f"DELETE FROM cursors WHERE sink NOT IN ({','.join('?' * len(sinks))})", *sinks
            )

    def pending(self, sink: str) -> list[Queued]:
        rows = self._storage.run(
            "SELECT seq, id, body FROM outbox WHERE seq > (SELECT seq FROM cursors WHERE sink = ?) "
            "ORDER BY seq LIMIT ?",
            sink,
            _BATCH,
        ) or self._storage.run(
            "SELECT 0, id, body FROM rejected WHERE sink = ? AND retry LIMIT ?", sink, _BATCH
        )
        return [Queued(*row) for row in rows]

    def settle(self, sink: str, sent: Sequence[Queued], refused: dict[int, str]) -> None:
        storage = self._storage
        with storage.transaction():
            if not sent[0].seq:
                storage.run_each(
                    "DELETE FROM rejected WHERE sink = ? AND id = ?",
                    [(sink, each.id) for each in sent],
                )
            kept = [
                (sink, sent[at].id, why, time.time(), sent[at].body) for at, why in refused.items()
            ]
            storage.run_each("REPLACE INTO rejected VALUES (?, ?, ?, ?, ?, 0)", kept)
            advance = (
                "UPDATE cursors SET seq = max(seq, ?), delivered = delivered + ? WHERE sink = ?"
            )
            storage.run(advance, sent[-1].seq, len(sent) - len(refused), sink)

    def retry_rejected(self) -> int:
        return len(self._storage.run("UPDATE rejected SET retry = 1 RETURNING id"))

    def counts(self) -> dict[str, dict[str, int]]:
        rows = self._storage.run(
            "SELECT sink, delivered, (SELECT count(*) FROM outbox WHERE outbox.seq > cursors.seq), "
            "(SELECT count(*) FROM rejected WHERE rejected.sink = cursors.sink) FROM cursors"
        )
        return {
            sink: dict(zip(("delivered", "pending", "rejected"), rest, strict=True))
            for sink, *rest in rows
        }

    def pending_bytes(self) -> int:
        return int(
            self._storage.one(f"SELECT total(length(body)) FROM outbox WHERE seq > {_BEHIND_ALL}")
        )

    def shed(self, room: int) -> int:
        """Drop undelivered events, the lowest risks first, until the rest fit. Returns how many."""
        ranked = (
            "SELECT seq, sum(length(body)) OVER (ORDER BY kind = 'alert' DESC, "
            "body ->> '$.event.severity' DESC, body ->> '$.siemguard.risk' DESC, seq) AS total "
            f"FROM outbox WHERE seq > {_BEHIND_ALL}"
        )
        beyond = f"SELECT seq FROM ({ranked}) WHERE total > ?"
        return len(
            self._storage.run(f"DELETE FROM outbox WHERE seq IN ({beyond}) RETURNING seq", room)
        )

    def expire(self, before: float, room: int) -> None:
        """Forget delivered events that are old, or that do not fit beside the newer ones."""
        sizes = "SELECT seq, sum(length(body)) OVER (ORDER BY seq DESC) AS total FROM outbox"
        last_beyond = (
            self._storage.one(f"SELECT max(seq) FROM ({sizes}) WHERE total > ?", room) or 0
        )
        old = f"DELETE FROM outbox WHERE seq <= {_BEHIND_ALL} AND (created < ? OR seq <= ?)"
        self._storage.run(old, before, last_beyond)
        self._storage.run("DELETE FROM rejected WHERE created < ?", before)
