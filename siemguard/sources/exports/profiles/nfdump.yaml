# nfdump -o csv and -o json. It has already scaled sampled counts, and writes local times.
name: nfdump
requires: [ts, sa, da, pr, ipkt, ibyt]
one_way: true
aliases:
  ts: [first, t_first, firstseen]
  te: [last, t_last, lastseen]
  td: [duration]
  sa: [src4_addr, src6_addr, srcaddr]
  da: [dst4_addr, dst6_addr, dstaddr]
  sp: [src_port, srcport]
  dp: [dst_port, dstport]
  pr: [proto]
  flg: [tcp_flags, flags]
  ipkt: [in_packets, packets]
  ibyt: [in_bytes, bytes]
  opkt: [out_packets]
  obyt: [out_bytes]
sparse_keys:
  [src4_addr, dst4_addr, src6_addr, dst6_addr, src_port, dst_port, icmp_type, icmp_code,
   out_packets, out_bytes]
footer: 'Summary|No match.*|flows\Wbytes\W.*|\d+(\W\d+){5}'
notations:
  flg: flag_letters
fields:
  start: ts
  end: te
  src_ip: sa
  dst_ip: da
  src_port: sp
  dst_port: dp
  protocol: pr
icmp: ["COALESCE(icmp_type, FLOOR(dp / 256))", "COALESCE(icmp_code, dp % 256)"]
columns:
  duration: td
  src_packets: ipkt
  src_bytes: ibyt
  dst_packets: opkt
  dst_bytes: obyt
  # Many routers export no flags, which nfdump shows as none set.
  src_tcp_flags: CASE WHEN flg > 0 AND COALESCE(opkt, 0) = 0 THEN flg END
label: NULLIF(label, '<none>')
