# The Python cicflowmeter. Lengths are whole frames, and the first packet is counted twice.
name: cicflowmeter-python
requires: [flow_duration, tot_fwd_pkts, totlen_fwd_pkts, flow_pkts_s, cwr_flag_count, src_ip]
keep_all: true
fields:
  start: timestamp
  src_ip: src_ip
  src_port: src_port
  dst_ip: dst_ip
  dst_port: dst_port
  protocol: protocol
columns:
  # flow_duration is seconds or microseconds, by version. The packet rate is always per second.
  duration: CASE WHEN flow_pkts_s > 0 THEN (tot_fwd_pkts + tot_bwd_pkts) / flow_pkts_s ELSE 0 END
  src_packets: GREATEST(tot_fwd_pkts - 1, 1)
  dst_packets: tot_bwd_pkts
  src_bytes: (totlen_fwd_pkts / tot_fwd_pkts - link_header) * src_packets
  dst_bytes: totlen_bwd_pkts - link_header * tot_bwd_pkts
