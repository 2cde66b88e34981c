"""How far a TCP connection got, in a word, from the flags that each side sent."""

import polars as pl

from siemguard.flows.schema import ACK, FIN, RST, SYN


def tcp_state() -> pl.Expr:
    """Null for other protocols, and where the source reports no flags."""
    src, dst = pl.col("src_tcp_flags"), pl.col("dst_tcp_flags")
    opened, accepted = src & SYN > 0, dst & SYN > 0
    states = {  # the first that holds
        "unanswered": opened & (dst == 0),
        "rejected": opened & ~accepted & (dst & RST > 0),
        "half_open": opened & accepted & (src & ACK == 0),
        "closed": src & dst & FIN > 0,
        "reset": (src | dst) & RST > 0,
        "half_closed": (opened | accepted) & ((src | dst) & FIN > 0),
        "established": accepted,
        "no_handshake": (src | dst).is_not_null(),
    }
    named = (pl.when(holds).then(pl.lit(name)) for name, holds in states.items())
    return pl.coalesce(named).alias("tcp_state")
