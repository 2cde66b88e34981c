"""Addresses as text and as the two 64-bit words that kernels read."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network
from typing import TypeAlias

import numpy as np
import polars as pl

from siemguard.kernels import Array

Network: TypeAlias = IPv4Network | IPv6Network

IPV4_MAPPED = 0xFFFF << 32
_IPV4_PREFIX = IPV4_MAPPED.to_bytes(16)[:12]
_INVALID = b"\xff" * 16


def parse_addresses(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The high and low words of each address; null where the text is not one."""
    distinct = text.drop_nulls().unique()
    packed = b"".join(map(_pack, distinct.to_list()))
    words = np.frombuffer(packed, ">u8").astype(np.uint64).reshape(-1, 2)
    table = pl.DataFrame({"text": distinct, "high": words[:, 0], "low": words[:, 1]})
    valid = table.filter((words != np.iinfo(np.uint64).max).any(axis=1))
    found = text.to_frame("text").join(valid, on="text", how="left", maintain_order="left")
    return found["high"], found["low"]


def _pack(text: str) -> bytes:
    text = text.strip()
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text)
        return _IPV4_PREFIX + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return _INVALID


def address_words(text: str) -> tuple[int, int]:
    return divmod(int.from_bytes(_pack(text)), 1 << 64)


def address_text(high: int, low: int) -> str:
    packed = (high << 64 | low).to_bytes(16)
    if packed.startswith(_IPV4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)


def format_addresses(flows: pl.DataFrame, side: str) -> pl.Series:
    words = flows.select(f"{side}_high", f"{side}_low")
    distinct = words.drop_nulls().unique()
    text = pl.Series(f"{side}_ip", [address_text(*row) for row in distinct.rows()], pl.String)
    named = distinct.with_columns(text)
    return words.join(named, on=words.columns, how="left", maintain_order="left")[text.name]


def is_ipv4(high: Array, low: Array) -> Array:
    return np.asarray((high == 0) & (low >> 32 == 0xFFFF))


class Networks:
    """A set of networks that whole columns of addresses are tested against."""

    def __init__(self, networks: Iterable[Network]) -> None:
        self._prefixes = []
        for network in networks:
            mapped = IPV4_MAPPED if network.version == 4 else 0
            base = int(network.network_address) | mapped
            mask = (1 << 128) - 1 - int(network.hostmask)
            self._prefixes.append((*divmod(base, 1 << 64), *divmod(mask, 1 << 64)))

    def contain(self, high: Array, low: Array) -> Array:
        inside = np.zeros(len(high), bool)
        for base_high, base_low, mask_high, mask_low in self._prefixes:
            inside |= (high & mask_high == base_high) & (low & mask_low == base_low)
        return inside
