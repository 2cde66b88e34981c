# The Java CICFlowMeter, and the data sets made with it. Times are microseconds; lengths, payload.
# Its flag counts, overall length statistics, bulks and idle times are known to be wrong, so they
# are carried along under their own names and not converted.
name: cicflowmeter
requires: [flow_duration, tot_fwd_pkts, tot_bwd_pkts, totlen_fwd_pkts, totlen_bwd_pkts]
keep_all: true
label_details: [activity, attempted_category]
aliases:
  src_ip: [source_ip]
  dst_ip: [destination_ip]
  src_port: [source_port]
  dst_port: [destination_port]
  tot_fwd_pkts: [total_fwd_packets, total_fwd_packet]
  tot_bwd_pkts: [total_backward_packets, total_bwd_packets]
  totlen_fwd_pkts: [total_length_of_fwd_packets, total_length_of_fwd_packet]
  totlen_bwd_pkts: [total_length_of_bwd_packets, total_length_of_bwd_packet]
  fwd_header_len: [fwd_header_length]
  bwd_header_len: [bwd_header_length]
  init_fwd_win_byts: [init_win_bytes_forward, fwd_init_win_bytes]
  init_bwd_win_byts: [init_win_bytes_backward, bwd_init_win_bytes]
  fwd_act_data_pkts: [act_data_pkt_fwd]
  fwd_seg_size_min: [min_seg_size_forward]
  label: [stage]
  fwd_pkt_len_min: [fwd_packet_length_min]
  fwd_pkt_len_max: [fwd_packet_length_max]
  fwd_pkt_len_mean: [fwd_packet_length_mean]
  fwd_pkt_len_std: [fwd_packet_length_std]
  bwd_pkt_len_min: [bwd_packet_length_min]
  bwd_pkt_len_max: [bwd_packet_length_max]
  bwd_pkt_len_mean: [bwd_packet_length_mean]
  bwd_pkt_len_std: [bwd_packet_length_std]
fields:
  start: timestamp
  src_ip: src_ip
  src_port: src_port
  dst_ip: dst_ip
  dst_port: dst_port
  protocol: protocol
date_order: dmy
icmp: [icmp_type, icmp_code]
columns:
  duration: flow_duration / 1000000
  src_packets: tot_fwd_pkts
  dst_packets: tot_bwd_pkts
  src_payload_bytes: totlen_fwd_pkts
  dst_payload_bytes: totlen_bwd_pkts
  # Header lengths are only sound for TCP, and overflow on long flows.
  src_header_bytes: >-
    CASE WHEN protocol <> 6 THEN 8 * tot_fwd_pkts
    WHEN fwd_header_len BETWEEN 8 * tot_fwd_pkts AND 60 * tot_fwd_pkts THEN fwd_header_len
    ELSE 20 * tot_fwd_pkts END
  src_bytes: totlen_fwd_pkts + src_header_bytes + 20 * tot_fwd_pkts
  dst_header_bytes: >-
    CASE WHEN protocol <> 6 THEN 8 * tot_bwd_pkts
    WHEN bwd_header_len BETWEEN 8 * tot_bwd_pkts AND 60 * tot_bwd_pkts THEN bwd_header_len
    ELSE 20 * tot_bwd_pkts END
  dst_bytes: totlen_bwd_pkts + dst_header_bytes + 20 * tot_bwd_pkts
  src_initial_window: init_fwd_win_byts
  src_payload_min: CASE WHEN tot_fwd_pkts > 0 THEN fwd_pkt_len_min END
  src_payload_max: CASE WHEN tot_fwd_pkts > 0 THEN fwd_pkt_len_max END
  src_payload_mean: CASE WHEN tot_fwd_pkts > 0 THEN fwd_pkt_len_mean END
  src_payload_std: CASE WHEN tot_fwd_pkts > 0 THEN fwd_pkt_len_std END
  dst_payload_min: CASE WHEN tot_bwd_pkts > 0 THEN bwd_pkt_len_min END
  dst_payload_max: CASE WHEN tot_bwd_pkts > 0 THEN bwd_pkt_len_max END
  dst_payload_mean: CASE WHEN tot_bwd_pkts > 0 THEN bwd_pkt_len_mean END
  dst_payload_std: CASE WHEN tot_bwd_pkts > 0 THEN bwd_pkt_len_std END
  gap_min: flow_iat_min / 1000000
  gap_max: flow_iat_max / 1000000
  gap_mean: flow_iat_mean / 1000000
  gap_std: flow_iat_std / 1000000
  src_gap_min: CASE WHEN tot_fwd_pkts > 1 THEN fwd_iat_min / 1000000 END
  src_gap_max: CASE WHEN tot_fwd_pkts > 1 THEN fwd_iat_max / 1000000 END
  src_gap_mean: CASE WHEN tot_fwd_pkts > 1 THEN fwd_iat_mean / 1000000 END
  src_gap_std: CASE WHEN tot_fwd_pkts > 1 THEN fwd_iat_std / 1000000 END
  dst_gap_min: CASE WHEN tot_bwd_pkts > 1 THEN bwd_iat_min / 1000000 END
  dst_gap_max: CASE WHEN tot_bwd_pkts > 1 THEN bwd_iat_max / 1000000 END
  dst_gap_mean: CASE WHEN tot_bwd_pkts > 1 THEN bwd_iat_mean / 1000000 END
  dst_gap_std: CASE WHEN tot_bwd_pkts > 1 THEN bwd_iat_std / 1000000 END
