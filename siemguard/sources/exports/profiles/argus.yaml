name: argus
requires: [starttime, proto, srcaddr, dstaddr, totpkts]
text: [proto, label]
skip:
  not IP: >-
    TRIM(proto) IN ('man', 'arp', 'rarp', 'llc', 'lldp', 'ipx/spx', 'stp', 'isis', 'loop', 'eapol',
    'decr', 'ncp', 'ddp', 'aarp', 'pppoe', 'cdp', 'ether', 'unas', 'well')
fields:
  start: starttime
  src_ip: srcaddr
  src_port: sport
  dst_ip: dstaddr
  dst_port: dport
  protocol: proto
time_formats: ["%Y/%m/%d %H:%M:%S%.f", "%Y-%m-%d+%H:%M:%S%.f"]
columns:
  duration: dur
  packets: totpkts
  src_packets: >-
    COALESCE(srcpkts, totpkts - dstpkts,
    CASE WHEN srcbytes = totbytes THEN totpkts WHEN srcbytes = 0 THEN 0 WHEN totpkts = 2 THEN 1 END)
  dst_packets: totpkts - src_packets
  # Argus counts the 14-byte Ethernet header. Where it gives no packet count per side, the headers
  # are shared out evenly, as far as each side's bytes allow.
  bytes: totbytes - 14 * totpkts
  src_bytes: >-
    srcbytes - 14 * COALESCE(src_packets,
    GREATEST(LEAST(totpkts / 2, srcbytes / 54), totpkts - (totbytes - srcbytes) / 54))
  dst_bytes: bytes - src_bytes
tcp_flags:
  argus_state: state
label: >-
  CASE WHEN label ~ '^flow=(From-|To-)?Normal' THEN 'benign'
  WHEN label ~ '^flow=(From-)?Botnet' THEN 'Botnet'
  WHEN label ~ '^flow=Malware' THEN 'Malware'
  WHEN label ~ '^flow=' THEN NULL
  ELSE label END
headerless:
  '^[\d/-]+[ +T][\d:.]+[,\t][\d.]+[,\t][\w/-]+([,\t][^,\t]*){2}[,\t] *(<?[-?]>?|who)[,\t]':
    [starttime, dur, proto, srcaddr, sport, dir, dstaddr, dport, state, stos, dtos, totpkts,
     totbytes, srcbytes]
