name: argus
requires: [starttime, proto, srcaddr, dstaddr, totpkts]
text: [proto]
skip:
  not IP: >-
    TRIM(proto) IN ('man', 'arp', 'rarp', 'llc', 'lldp', 'ipx/spx', 'stp', 'isis', 'loop', 'eapol',
    'decr', 'ncp', 'ddp', 'aarp', 'pppoe', 'cdp', 'ether', 'well')
fields:
  start: starttime
  src_ip: srcaddr
  src_port: sport
  dst_ip: dstaddr
  dst_port: dport
  protocol: proto
# For ICMP over IPv4, the source port is hexadecimal and holds both code and type.
icmp:
  - sport % 256
  - CASE WHEN TRIM(proto) = 'icmp' THEN FLOOR(sport / 256) ELSE dport END
time_formats: ["%Y-%m-%d+%H:%M:%S%.f"]
columns:
  duration: dur
  packets: totpkts
  src_packets: >-
    COALESCE(srcpkts, totpkts - dstpkts,
    CASE WHEN srcbytes = totbytes THEN totpkts WHEN srcbytes = 0 THEN 0 WHEN totpkts = 2 THEN 1 END)
  dst_packets: totpkts - src_packets
  # Argus counts whole frames. Where it gives no packet count per side, the link headers
  # are shared out evenly, as far as each side's bytes allow.
  bytes: totbytes - link_header * totpkts
  src_bytes: >-
    srcbytes - link_header * COALESCE(src_packets,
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
