"""Opening a configured input."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from siemguard.config import FileInput, Input, InterfaceInput, NetflowInput
from siemguard.sources.follow import Follower
from siemguard.sources.needs import Needs

if TYPE_CHECKING:
    from siemguard.sources.capture.live import LiveInterface
    from siemguard.sources.kafka import KafkaSource
    from siemguard.sources.netflow.collector import NetflowCollector

Reader: TypeAlias = "Follower | LiveInterface | NetflowCollector | KafkaSource"


def file_needs(entry: FileInput, needs: Needs) -> Needs:
    settings = entry.model_dump(exclude={"type", "path", "profiles"})
    return replace(needs, profiles=tuple(entry.profiles), **settings)


def open_input(entry: Input, needs: Needs) -> Reader:
    if isinstance(entry, FileInput):
        return Follower(entry.path, file_needs(entry, needs))
    if isinstance(entry, InterfaceInput):
        from siemguard.sources.capture.live import LiveInterface

        return LiveInterface(needs, entry.interface, entry.filter or "")
    if isinstance(entry, NetflowInput):
        from siemguard.sources.netflow.collector import NetflowCollector

        return NetflowCollector(needs, str(entry.address), entry.port, entry.exporters)
    from siemguard.sources.kafka import KafkaSource

    return KafkaSource(needs, entry)
