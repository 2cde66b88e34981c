# Field names are netflume's. e29305 is IPFIX's reverse direction. ie231, ie232, ie298 and ie299
# are the initiator's and responder's octets and packets, which firewalls report.
name: netflow
one_way: true
time_unit: ms
text: [src_addr, post_nat_src_addr]
skip:
  no IP addresses: src_addr IS NULL AND post_nat_src_addr IS NULL
fields:
  start: start
  end: end
  src_ip: COALESCE(src_addr, post_nat_src_addr)
  dst_ip: COALESCE(dst_addr, post_nat_dst_addr)
  src_port: src_port
  dst_port: dst_port
  protocol: proto
icmp:
  - >-
    COALESCE(icmp_type,
    FLOOR(COALESCE(NULLIF(icmp_type_code_v6, 0), icmp_type_code, dst_port) / 256))
  - COALESCE(icmp_code, COALESCE(NULLIF(icmp_type_code_v6, 0), icmp_type_code, dst_port) % 256)
columns:
  src_packets: COALESCE(packets, packets_total, ie298) * COALESCE(rate, 1)
  src_bytes: COALESCE(octets, octets_total, ie231) * COALESCE(rate, 1)
  # out_octets and out_packets are the reply in version 9, but the same traffic on its way out in
  # IPFIX and on many routers, where they repeat the incoming counts.
  dst_packets: >-
    COALESCE(e29305_2, e29305_86, ie299, CASE WHEN out_octets <> octets THEN out_packets END)
    * COALESCE(rate, 1)
  dst_bytes: >-
    COALESCE(e29305_1, e29305_85, CASE WHEN ie231 IS NOT NULL THEN ie232 END,
    NULLIF(out_octets, octets)) * COALESCE(rate, 1)
  # Many routers export no flags, and send zero. IPFIX has two bytes of them.
  src_tcp_flags: NULLIF(tcp_flags % 256, 0)
  dst_tcp_flags: e29305_6 % 256
