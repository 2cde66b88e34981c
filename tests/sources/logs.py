"""Flow logs built by hand."""

from tests.sources.packets import CLIENT, EPOCH, SERVER

ZEEK_FIELDS = {
    "ts": EPOCH, "uid": "C1", "id.orig_h": CLIENT, "id.orig_p": 40000, "id.resp_h": SERVER,
    "id.resp_p": 80, "proto": "tcp", "duration": 0.06, "orig_bytes": 100, "conn_state": "SF",
    "history": "ShADdFf", "orig_pkts": 4, "orig_ip_bytes": 260, "resp_pkts": 3,
    "resp_ip_bytes": 1120,
}  # fmt: skip
ARGUS_HEADER = "StartTime,Dur,Proto,SrcAddr,Sport,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes\n"
NFDUMP_HEADER = "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt\n"


def zeek(*changes):
    """One row for each dictionary of changes to an ordinary connection."""
    rows = ["\t".join(map(str, (ZEEK_FIELDS | change).values())) for change in changes]
    return "\n".join(["#separator \\x09", "\t".join(["#fields", *ZEEK_FIELDS]), *rows, ""])


def request(start=0, port=40000, flags="...AP.SF", protocol="TCP", service=80):
    return f"{EPOCH + start},0.06,{CLIENT},{SERVER},{port},{service},{protocol},{flags},4,260\n"


def reply(start=0.01, port=40000, flags="...AP.SF", protocol="TCP", service=80):
    return f"{EPOCH + start},0.04,{SERVER},{CLIENT},{service},{port},{protocol},{flags},3,1120\n"
