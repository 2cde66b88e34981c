# AWS VPC flow logs. Times are those of the aggregation interval, in whole seconds.
name: aws-vpc
requires: [srcaddr, dstaddr, protocol, packets, bytes, start]
one_way: true
text: [log_status, srcaddr]
skip:
  no traffic in the interval: log_status = 'NODATA'
  left out by AWS: log_status = 'SKIPDATA'
fields:
  start: start
  end: end
  # Behind a NAT gateway or a secondary address, only the pkt- fields name the real host.
  src_ip: COALESCE(pkt_srcaddr, srcaddr)
  dst_ip: COALESCE(pkt_dstaddr, dstaddr)
  src_port: srcport
  dst_port: dstport
  protocol: protocol
icmp: [icmp_type, icmp_code]
columns:
  src_packets: packets
  src_bytes: bytes
  # AWS reports ACK only with SYN, and never PSH. Packets too big for SYNs carried data, so both.
  src_tcp_flags: >-
    CAST(tcp_flags AS INT) | CASE
    WHEN bytes > packets * CASE WHEN srcaddr LIKE '%:%' THEN 84 ELSE 64 END THEN 24
    WHEN tcp_flags = 0 OR tcp_flags % 2 = 1 THEN 16 ELSE 0 END
headerless:
  '^2 (\d{12}|unknown) eni-\w+( \S+){10} (OK|NODATA|SKIPDATA)$':
    [version, account_id, interface_id, srcaddr, dstaddr, srcport, dstport, protocol, packets,
     bytes, start, end, action, log_status]
