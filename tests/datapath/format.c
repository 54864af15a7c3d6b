/*
 * Format 3 of the pinned state, which a later binary must read from a running limiter, and the
 * records of release 0.2.0. Do not edit a figure here: raise the version and add a migration.
 */
#include <bpf/bpf.h>

#include "harness/rig.h"
#include "kernel/load/request_maps.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/records.h"
#include "support/privilege.h"
#include "xdplimit/droppers.h"
#include "xdplimit/events.h"
#include "xdplimit/filter.h"
#include "xdplimit/floods.h"
#include "xdplimit/handshake.h"
#include "xdplimit/open.h"
#include "xdplimit/priority.h"
#include "xdplimit/regulars.h"

#define PINNED(type, field, offset, size)                                                          \
    _Static_assert(offsetof(struct type, field) == (offset) &&                                     \
                       sizeof(((struct type *)NULL)->field) == (size),                             \
                   #type "." #field " is stored")

PINNED(xl_address, high, 0, 8);
PINNED(xl_address, low, 8, 8);

PINNED(xl_limit, amount, 0, 8);
PINNED(xl_limit, capacity, 8, 8);
PINNED(xl_limit, refill, 16, 8);
PINNED(xl_limit, refill_part, 24, 4);
PINNED(xl_limit, capacity_part, 28, 4);
PINNED(xl_limit, period_ms, 32, 4);
PINNED(xl_limit, slice_ms, 36, 4);
PINNED(xl_limit, algorithm, 40, 4);

PINNED(xl_slice, last_ms, 0, 4);
PINNED(xl_slice, packed_amount, 4, 4);

PINNED(xl_usage, spent, 8, 8);
PINNED(xl_usage, open_amount, 16, 8);
PINNED(xl_usage, debt, 24, 4);
PINNED(xl_usage, open_span_ms, 28, 4);
PINNED(xl_usage, spent_part, 28, 4);
PINNED(xl_usage, slices, 32, 128);

PINNED(xl_extent, first_set, 0, 4);
PINNED(xl_extent, sets, 4, 4);

PINNED(xl_entry, address, 0, 16);
PINNED(xl_entry, owner, 16, 4);
PINNED(xl_entry, revision, 20, 2);
PINNED(xl_entry, refusal_mark, 22, 2);
PINNED(xl_entry, blocked_until_ms, 24, 8);
PINNED(xl_entry, usage, 32, 160);
PINNED(xl_entry, ban.end_ms, 24, 8);
PINNED(xl_entry, ban.start_utc_ms, 32, 8);
PINNED(xl_entry, ban.prefix_length, 40, 4);

PINNED(xl_cached, address, 0, 16);
PINNED(xl_cached, name, 16, 4);
PINNED(xl_cached, seen_ms, 20, 4);
PINNED(xl_cached, pending, 24, 4);
PINNED(xl_cached, refusal, 28, 2);
PINNED(xl_cached, stamp, 30, 2);

PINNED(xl_filter_line, admitted, 0, 8);
PINNED(xl_filter_line, returning, 8, 8);
PINNED(xl_filter_line, first_packets, 16, 48);

PINNED(xl_open_ports, until, 0, 16384);

PINNED(xl_next_hop, station, 0, 6);
PINNED(xl_next_hop, vlan, 6, 2);

PINNED(xl_return_path, key, 0, 8);
PINNED(xl_return_path, hop, 8, 8);

PINNED(xl_handshake, fingerprint, 0, 4);
PINNED(xl_handshake, end_ms, 4, 4);
PINNED(xl_handshake, rules, 8, 8);
PINNED(xl_handshake, next, 16, 4);
PINNED(xl_handshake, hop, 20, 8);
PINNED(xl_handshake, link, 28, 1);
PINNED(xl_handshake, generation, 29, 1);
PINNED(xl_handshake, is_answered, 30, 1);
PINNED(xl_handshake, missed_challenge, 31, 1);

PINNED(xl_connection, tuple.peer, 0, 16);
PINNED(xl_connection, tuple.local, 16, 16);
PINNED(xl_connection, tuple.peer_port, 32, 2);
PINNED(xl_connection, tuple.port, 34, 2);
PINNED(xl_connection, tuple.family, 36, 1);
PINNED(xl_connection, tuple.link, 37, 1);
PINNED(xl_connection, places, 40, 32);
PINNED(xl_connection, awaited, 72, 4);
PINNED(xl_connection, sent, 76, 4);
PINNED(xl_connection, peer_end, 80, 4);
PINNED(xl_connection, closed_by, 84, 1);
PINNED(xl_connection, is_local, 85, 1);

PINNED(xl_demand, amount, 0, 8);
PINNED(xl_demand, slice_amount, 8, 8);
PINNED(xl_demand, peak, 16, 16);
PINNED(xl_demand, short_until_ms, 32, 8);
PINNED(xl_demand, since_ms, 40, 4);
PINNED(xl_demand, last_ms, 44, 4);
PINNED(xl_demand, slice_start_ms, 48, 4);
PINNED(xl_demand, packets, 52, 4);
PINNED(xl_demand, owner, 56, 4);
PINNED(xl_demand, gap_ms, 60, 4);

PINNED(xl_count, packets, 0, 8);
PINNED(xl_count, bytes, 8, 8);

PINNED(xl_stats, passed_packets, 0, 8);
PINNED(xl_stats, passed_bytes, 8, 8);
PINNED(xl_stats, dropped_packets, 16, 8);
PINNED(xl_stats, dropped_bytes, 24, 8);
PINNED(xl_stats, limit, 32, 16);
PINNED(xl_stats, deny, 48, 16);
PINNED(xl_stats, ban, 64, 16);
PINNED(xl_stats, control, 80, 16);
PINNED(xl_stats, fragments, 96, 16);
PINNED(xl_stats, newcomers, 112, 16);
PINNED(xl_stats, malformed, 128, 16);
PINNED(xl_stats, syn, 144, 16);
PINNED(xl_stats, strays, 160, 16);
PINNED(xl_stats, observed, 176, 16);
PINNED(xl_stats, untracked, 192, 16);
PINNED(xl_stats, resets, 208, 8);
PINNED(xl_stats, bans_missed, 216, 8);
PINNED(xl_stats, events_missed, 224, 8);
PINNED(xl_stats, requests_admitted, 232, 8);
PINNED(xl_stats, requests_refused, 240, 8);
PINNED(xl_stats, challenges, 248, 8);
PINNED(xl_stats, answers, 256, 8);
PINNED(xl_stats, truncated, 264, 8);

PINNED(xl_rule_counters, name, 0, 32);
PINNED(xl_rule_counters, passed, 32, 16);
PINNED(xl_rule_counters, dropped, 48, 16);
PINNED(xl_rule_counters, observed, 64, 16);

PINNED(xl_source_key, address, 0, 16);
PINNED(xl_source_key, rule_id, 16, 4);
PINNED(xl_source_key, kind, 20, 1);
PINNED(xl_source_key, prefix_length, 21, 1);

PINNED(xl_source_counters, passed, 0, 8);
PINNED(xl_source_counters, dropped, 8, 8);
PINNED(xl_source_counters, observed, 16, 8);
PINNED(xl_source_counters, seen_ms, 24, 8);

PINNED(xl_event, serial, 0, 8);
PINNED(xl_event, utc_ms, 8, 8);
PINNED(xl_event, duration_ms, 16, 8);
PINNED(xl_event, address, 24, 16);
PINNED(xl_event, kind, 40, 1);
PINNED(xl_event, key_kind, 41, 1);
PINNED(xl_event, prefix_length, 42, 1);
PINNED(xl_event, has_address, 43, 1);
PINNED(xl_event, is_destination, 44, 1);
PINNED(xl_event, reason, 45, 1);
PINNED(xl_event, rule, 48, 32);
PINNED(xl_event, text, 80, 120);

PINNED(xl_rule, key_mask, 0, 48);
PINNED(xl_rule, key_length, 48, 3);
PINNED(xl_rule, slot, 51, 1);
PINNED(xl_rule, id, 52, 4);
PINNED(xl_rule, ledger_id, 56, 4);
PINNED(xl_rule, revision, 60, 2);
PINNED(xl_rule, unit, 62, 1);
PINNED(xl_rule, per_total, 63, 1);
PINNED(xl_rule, limit, 64, 48);
PINNED(xl_rule, ban_ms, 112, 8);
PINNED(xl_rule, end_ms, 120, 8);
PINNED(xl_rule, reason, 128, 1);
PINNED(xl_rule, action, 129, 1);
PINNED(xl_rule, sharing, 130, 1);
PINNED(xl_rule, per_key, 131, 1);
PINNED(xl_rule, leaky, 132, 1);
PINNED(xl_rule, position, 133, 1);
PINNED(xl_rule, per_destination, 134, 1);
PINNED(xl_rule, verified, 135, 1);
PINNED(xl_rule, strikes, 136, 48);
PINNED(xl_rule, name, 184, 32);
PINNED(xl_rule, budget, 216, 32); /* where format 2 ends */
PINNED(xl_rule, budget_slot, 248, 1);
PINNED(xl_rule, varies, 249, 1);
PINNED(xl_rule, has_burst, 250, 1);

PINNED(xl_span, first, 0, 16);
PINNED(xl_span, rules, 16, 8);
PINNED(xl_span, listed, 24, 4);

PINNED(xl_bucket, first, 0, 4);
PINNED(xl_bucket, count, 4, 4);

PINNED(xl_span_index, base, 0, 8);
PINNED(xl_span_index, reach, 8, 8);
PINNED(xl_span_index, marks_cell, 16, 4);
PINNED(xl_span_index, buckets_cell, 20, 4);
PINNED(xl_span_index, coarse_shift, 24, 1);
PINNED(xl_span_index, mark_shift, 25, 1);
PINNED(xl_span_index, bucket_shift, 26, 1);
PINNED(xl_span_index, files_cell, 28, 4);

PINNED(lists_header, document_size, 0, 8);
PINNED(lists_header, rooms_cell, 8, 8);
PINNED(lists_header, files, 16, 24672);

PINNED(xl_address_table, index, 0, 32);
PINNED(xl_address_table, coarse, 32, 8192);

PINNED(xl_port_table, block_of, 0, 256);
PINNED(xl_port_table, blocks, 256, 524288);

PINNED(xl_translator, prefix, 0, 16);
PINNED(xl_translator, mask, 16, 16);
PINNED(xl_translator, length, 32, 8);

PINNED(xl_policy, all, 0, 8);
PINNED(xl_policy, enforcing, 8, 8);
PINNED(xl_policy, closed, 16, 8);
PINNED(xl_policy, per_source, 24, 8);
PINNED(xl_policy, pooled, 32, 8);
PINNED(xl_policy, verified, 40, 8);
PINNED(xl_policy, need_listing, 48, 8);
PINNED(xl_policy, otherwise, 56, 8);
PINNED(xl_policy, claiming, 64, 8);
PINNED(xl_policy, connections, 72, 8);
PINNED(xl_policy, bytes, 80, 8);
PINNED(xl_policy, requests, 88, 8);
PINNED(xl_policy, replies, 96, 8);
PINNED(xl_policy, with_ports, 104, 8);
PINNED(xl_policy, with_source_ports, 112, 8);
PINNED(xl_policy, with_from, 120, 8);
PINNED(xl_policy, not_from, 128, 8);
PINNED(xl_policy, with_to, 136, 8);
PINNED(xl_policy, with_details, 144, 8);
PINNED(xl_policy, strays, 152, 8);
PINNED(xl_policy, temporary, 160, 8);
PINNED(xl_policy, automatic, 168, 8);
PINNED(xl_policy, banning, 176, 8);
PINNED(xl_policy, banning_all, 184, 8);
PINNED(xl_policy, first_ephemeral_port, 192, 2);
PINNED(xl_policy, bank, 194, 1);
PINNED(xl_policy, has_lists, 195, 1);
PINNED(xl_policy, observe, 196, 1);
PINNED(xl_policy, guards, 197, 1);
PINNED(xl_policy, rule_count, 198, 1);
PINNED(xl_policy, translator_count, 199, 1);
PINNED(xl_policy, generation, 200, 1);
PINNED(xl_policy, samples, 201, 1);
PINNED(xl_policy, notes_senders, 202, 1);
PINNED(xl_policy, translators, 208, 200);
PINNED(xl_policy, rules, 408, 21648);
PINNED(xl_policy, by_link, 22056, 2048);
PINNED(xl_policy, by_protocol, 24104, 2048);
PINNED(xl_policy, sources, 26152, 16448);
PINNED(xl_policy, destinations, 42600, 16448);
PINNED(xl_policy, by_port, 59048, 524544);
PINNED(xl_policy, by_source_port, 583592, 524544);
PINNED(xl_policy, details, 1108136, 550920);
PINNED(xl_policy, per_key, 1659056, 8);
PINNED(xl_policy, per_customer, 1659064, 8);
PINNED(xl_policy, for_strangers, 1659072, 8); /* where format 2 ends */
PINNED(xl_policy, newcomers_reserve, 1659080, 8);
PINNED(xl_policy, newcomers_step_us, 1659088, 8);
PINNED(xl_policy, plain_totals, 1659096, 8);
PINNED(xl_policy, open, 1659104, 8);
PINNED(xl_policy, budgeted, 1659112, 8);
PINNED(xl_policy, truncating, 1659120, 8);
PINNED(xl_policy, largest_lease, 1659128, 328);
PINNED(xl_policy, open_digest, 1659456, 4);

PINNED(xl_geometry, seed, 0, 40);
PINNED(xl_geometry, tables, 40, 32);
PINNED(xl_geometry, sources, 72, 4);
PINNED(xl_geometry, tick_ns, 76, 4);
PINNED(xl_geometry, filter_lines, 80, 4);
PINNED(xl_geometry, cache_lines, 84, 4);
PINNED(xl_geometry, flow_buckets, 88, 4);
PINNED(xl_geometry, regular_buckets, 92, 4);

PINNED(xl_link, name, 0, 16);
PINNED(xl_link, netns, 16, 8);
PINNED(xl_link, ifindex, 24, 4);
PINNED(xl_link, wanted_mode, 28, 1);
PINNED(xl_link, mode, 29, 1);
PINNED(xl_link, lost_challenges, 30, 2);

PINNED(xl_cluster, reported_ms, 0, 8);
PINNED(xl_cluster, state, 8, 4);
PINNED(xl_cluster, fault, 16, 80);

PINNED(xl_control, format_version, 0, 4);
PINNED(xl_control, next_id, 4, 4);
PINNED(xl_control, generation, 8, 8);
PINNED(xl_control, unblocks, 16, 8);
PINNED(xl_control, bans_end_ms, 24, 8);
PINNED(xl_control, hand_bans_end_ms, 32, 8);
PINNED(xl_control, hand_ban_lengths, 40, 48);
PINNED(xl_control, clock, 88, 8);
PINNED(xl_control, answers_end_ms, 96, 8);
PINNED(xl_control, secret, 112, 16);
PINNED(xl_control, geometry, 128, 96);
PINNED(xl_control, duties, 224, 2048);
PINNED(xl_control, rule_bans_end_ms, 2272, 1024);
PINNED(xl_control, links, 3296, 8192);
PINNED(xl_control, probe, 11488, 256);
PINNED(xl_control, next_event, 11744, 8);
PINNED(xl_control, loaded_utc_ms, 11752, 8);
PINNED(xl_control, hand_bans_serial, 11760, 8);
PINNED(xl_control, cluster, 11768, 96);
PINNED(xl_control, cluster_place, 11864, 8);
PINNED(xl_control, is_staged, 11872, 8);
PINNED(xl_control, events_taken, 11880, 8);
PINNED(xl_control, backup_dir, 11888, 256);
PINNED(xl_control, held_slots, 12152, 2336);
PINNED(xl_control, forgotten_ms, 14488, 4672);
PINNED(xl_control, credits_end_utc_ms, 19160, 8);
PINNED(xl_control, credits_serial, 19168, 8);
PINNED(xl_control, cluster_mailbox, 19176, 256);
PINNED(xl_control, request_entries, 19432, 8);
PINNED(xl_control, cluster_server, 19440, 8);
PINNED(xl_control, translations_end_ms, 19448, 8);
PINNED(xl_control, open_hands, 19456, 128);
PINNED(xl_control, rule_bans_serial, 19584, 8);
PINNED(xl_control, stats_taken, 19592, 272);
PINNED(xl_control, state_dir, 19928, 256);
PINNED(xl_control, hand_ban_marks, 20184, 262144);

PINNED(xl_hand_ban_key, address, 0, 16);
PINNED(xl_hand_ban_key, family, 16, 4);
PINNED(xl_hand_ban_key, prefix_length, 20, 4);

PINNED(xl_hand_ban, end_ms, 0, 8);
PINNED(xl_hand_ban, start_utc_ms, 8, 8);
PINNED(xl_hand_ban, flags, 16, 4);
PINNED(xl_hand_ban, reason, 24, 80);

PINNED(xl_identity, magic, 0, 8);
PINNED(xl_identity, pin_device, 8, 8);
PINNED(xl_identity, pin_path, 16, 256);
PINNED(xl_identity, instance, 272, 4);
PINNED(xl_identity, link, 276, 4);

PINNED(record, address, 0, 16);
PINNED(record, key_kind, 16, 1);
PINNED(record, prefix_length, 17, 1);
PINNED(record, kind, 18, 1);
PINNED(record, rule, 19, 1);
PINNED(record, usage, 24, 160);
PINNED(record, ban.end_ms, 24, 8);
PINNED(record, ban.start_utc_ms, 32, 8);

PINNED(xl_dropper, last_ms, 0, 8);
PINNED(xl_dropper, first_ms, 8, 8);

PINNED(xl_vote, high, 0, 8);
PINNED(xl_vote, low, 8, 8);
PINNED(xl_vote, lead, 16, 8);

PINNED(xl_traffic, figures, 0, 224);
PINNED(xl_traffic, votes, 224, 168);
PINNED(xl_traffic, rule, 392, 32);
PINNED(xl_traffic, first_utc_ms, 424, 8);
PINNED(xl_traffic, last_utc_ms, 432, 8);

PINNED(xl_flood, traffic, 0, 440);
PINNED(xl_flood, last_second, 440, 8);
PINNED(xl_flood, peak_packets, 448, 8);
PINNED(xl_flood, peak_bytes, 456, 8);
PINNED(xl_flood, early_got_in, 464, 8);
PINNED(xl_flood, seconds, 472, 4);
PINNED(xl_flood, pulses, 476, 4);
PINNED(xl_flood, hurting_seconds, 480, 4);
PINNED(xl_flood, leaking_seconds, 484, 4);

PINNED(xl_told, id, 0, 8);
PINNED(xl_told, peak_bytes, 8, 8);
PINNED(xl_told, is_outgrown, 16, 4);
PINNED(xl_told, has_ended, 20, 4);

PINNED(xl_flood_log, next_second, 0, 8);
PINNED(xl_flood_log, second, 8, 8);
PINNED(xl_flood_log, last_second, 16, 8);
PINNED(xl_flood_log, count, 24, 8);
PINNED(xl_flood_log, open, 32, 440);
PINNED(xl_flood_log, last, 472, 440);
PINNED(xl_flood_log, figures, 912, 224);
PINNED(xl_flood_log, flood_seconds, 1136, 8);
PINNED(xl_flood_log, told, 1144, 24);
PINNED(xl_flood_log, watched_ms, 1168, 8);
PINNED(xl_flood_log, floods, 1176, 124928);

PINNED(xl_sample, serial, 0, 4);
PINNED(xl_sample, weight_shift, 4, 1);
PINNED(xl_sample, marks, 5, 1);
PINNED(xl_sample, reason, 6, 1);
PINNED(xl_sample, link, 7, 1);
PINNED(xl_sample, utc_us, 8, 8);
PINNED(xl_sample, rules, 16, 8);
PINNED(xl_sample, rate, 16, 4);
PINNED(xl_sample, load, 20, 4);
PINNED(xl_sample, refuser_id, 24, 4);
PINNED(xl_sample, length, 28, 2);
PINNED(xl_sample, segments, 30, 2);
PINNED(xl_sample, source_port, 32, 2);
PINNED(xl_sample, port, 34, 2);
PINNED(xl_sample, generation, 36, 1);
PINNED(xl_sample, protocol, 37, 1);
PINNED(xl_sample, transport, 38, 1);
PINNED(xl_sample, payload, 39, 1);
PINNED(xl_sample, end, 40, 1);
PINNED(xl_sample, bytes, 41, 151);

PINNED(xl_stream_state, debt_until_ms, 0, 8);
PINNED(xl_stream_state, taken, 8, 8);
PINNED(xl_stream_state, second, 16, 8);
PINNED(xl_stream_state, packets, 24, 8);

PINNED(xl_sampler, streams, 0, 192);
PINNED(xl_sampler, offered, 192, 64);
PINNED(xl_sampler, defended_ms, 256, 8);

PINNED(request_count, address, 0, 16);
PINNED(request_count, rule_id, 16, 4);
PINNED(request_count, key_kind, 20, 1);
PINNED(request_count, prefix_length, 21, 1);
PINNED(request_count, counters, 24, 32);

PINNED(request_state, lock, 0, 8);
PINNED(request_state, admitted, 8, 8);
PINNED(request_state, refused, 16, 8);
PINNED(request_state, events_missed, 24, 8);
PINNED(request_state, refusal_events, 32, 160);
PINNED(request_state, ban_events, 192, 160);
PINNED(request_state, by_rule, 352, 3072);
PINNED(request_state, demand, 3424, 8192);
PINNED(request_state, seniority, 11616, 1048576);
PINNED(request_state, by_subject, 1060192, 1835008);
PINNED(request_state, sweep_hand, 2895200, 8);
PINNED(request_state, subjects, 2895208, 2621440);

static const struct {
    const char *pin;
    const char *name; /* as the kernel cuts it */
    enum bpf_map_type type;
    uint32_t key_size;
    uint32_t value_size;
} maps[MAPS] = {
    [MAP_POLICY] = {"policy", "xdplimit_policy", BPF_MAP_TYPE_ARRAY, 4, 1659464},
    [MAP_LISTS] = {"lists", "xdplimit_lists", BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4},
    [MAP_DOCUMENTS] = {"documents", "xdplimit_docs", BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4},
    [MAP_FILTER] = {"filter", "xdplimit_filter", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_EVENTS] = {"events", "xdplimit_events", BPF_MAP_TYPE_ARRAY, 4, 200},
    [MAP_FRAGMENTS] = {"fragments", "xdplimit_frags", BPF_MAP_TYPE_ARRAY, 4, 24},
    [MAP_FLOWS] = {"flows", "xdplimit_flows", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_HANDSHAKES] = {"handshakes", "xdplimit_handsh", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_LOCAL] = {"local", "xdplimit_local", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_PATHS] = {"paths", "xdplimit_paths", BPF_MAP_TYPE_ARRAY, 4, 16},
    [MAP_PORTS] = {"ports", "xdplimit_ports", BPF_MAP_TYPE_ARRAY, 4, 16384},
    [MAP_SENIORITY] = {"seniority", "xdplimit_senior", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_FLOW_HINTS] = {"flow_hints", "xdplimit_flow_h", BPF_MAP_TYPE_ARRAY, 4, 8},
    [MAP_HANDSHAKE_TAGS] = {"handshake_tags", "xdplimit_hs_tag", BPF_MAP_TYPE_ARRAY, 4, 8},
    [MAP_PROOFS] = {"proofs", "xdplimit_proofs", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_REGULAR_HINTS] = {"regular_hints", "xdplimit_regula", BPF_MAP_TYPE_ARRAY, 4, 8},
    [MAP_TICKETS] = {"tickets", "xdplimit_ticket", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_CUSTOMERS] = {"customers", "xdplimit_custom", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_OPEN] = {"open", "xdplimit_open", BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4},
    [MAP_OPEN_LOCKS] = {"open_locks", "xdplimit_open_l", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_CONNECTIONS] = {"connections", "xdplimit_connec", BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4},
    [MAP_RESETS] = {"resets", "xdplimit_resets", BPF_MAP_TYPE_STACK, 0, 4},
    [MAP_DEMAND] = {"demand", "xdplimit_demand", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_CHALLENGES] = {"challenges", "xdplimit_challe", BPF_MAP_TYPE_ARRAY, 4, 8},
    [MAP_DROPPERS] = {"floods", "xdplimit_floods", BPF_MAP_TYPE_ARRAY, 4, 16},
    [MAP_FLOOD_LOG] = {"flood_log", "xdplimit_flood_", BPF_MAP_TYPE_ARRAY, 4, 126104},
    [MAP_SAMPLER] = {"sampler", "xdplimit_pacer", BPF_MAP_TYPE_ARRAY, 4, 264},
    [MAP_SAMPLES] = {"samples", "xdplimit_sample", BPF_MAP_TYPE_ARRAY, 4, 192},
    [MAP_BANS] = {"bans", "xdplimit_bans", BPF_MAP_TYPE_HASH, 24, 104},
    [MAP_CPU] = {"cpu", "xdplimit_cpu", BPF_MAP_TYPE_PERCPU_ARRAY, 4, 4},
    [MAP_STATS] = {"stats", "xdplimit_stats", BPF_MAP_TYPE_PERCPU_ARRAY, 4, 272},
    [MAP_RULES] = {"rules", "xdplimit_rules", BPF_MAP_TYPE_PERCPU_ARRAY, 4, 80},
    [MAP_SOURCES] = {"sources", "xdplimit_source", BPF_MAP_TYPE_LRU_PERCPU_HASH, 24, 32},
    [MAP_CACHE] = {"cache", "xdplimit_cache", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_LOCKS] = {"locks", "xdplimit_locks", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_TAGS] = {"tags", "xdplimit_tags", BPF_MAP_TYPE_ARRAY, 4, 32},
    [MAP_PRIORITIES] = {"priorities", "xdplimit_prio", BPF_MAP_TYPE_ARRAY, 4, 128},
    [MAP_UNSENT] = {"unsent", "xdplimit_unsent", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_LEDGER] = {"ledger", "xdplimit_ledger", BPF_MAP_TYPE_ARRAY, 4, 192},
    [MAP_CONTROL] = {"control", "xdplimit_ctl", BPF_MAP_TYPE_ARRAY, 4, 282328},
    [MAP_REQUESTS] = {"requests", "xdplimit_reques", BPF_MAP_TYPE_ARRAY, 4, 5516648},
    [MAP_REQUEST_TAGS] = {"request_tags", "xdplimit_rq_tag", BPF_MAP_TYPE_ARRAY, 4, 32},
    [MAP_REQUEST_PRIORITIES] = {"request_priorities", "xdplimit_rq_pri", BPF_MAP_TYPE_ARRAY, 4,
                                128},
    [MAP_REQUEST_UNSENT] = {"request_unsent", "xdplimit_rq_uns", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_REQUEST_NUMBERS] = {"request_numbers", "xdplimit_rq_num", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_REQUEST_LEDGER] = {"request_ledger", "xdplimit_rq_led", BPF_MAP_TYPE_HASH_OF_MAPS, 4, 4},
};

static void check_maps(const struct limiter *limiter)
{
    for (enum map map = 0; map < MAPS; map++) {
        struct bpf_map_info info = {0};
        uint32_t size = sizeof(info);

        cr_assert(maps[map].pin, "format 3 has no map '%s'", map_pin_name(map));
        MUST(bpf_obj_get_info_by_fd(limiter->maps[map], &info, &size) == 0);
        ASSERT_TEXT(map_pin_name(map), maps[map].pin);
        ASSERT_TEXT(info.name, maps[map].name);
        ASSERT_COUNT(info.type, maps[map].type);
        ASSERT_COUNT(info.key_size, maps[map].key_size);
        ASSERT_COUNT(info.value_size, maps[map].value_size);
    }
}

/* A key that hashed elsewhere would lose its budget and its ban, and a flow its replies. */
static void check_places(void)
{
    const struct xl_seed seed = {{0x0123456789abcdef, 0xfedcba9876543210, 0x0f1e2d3c4b5a6978,
                                  0x8796a5b4c3d2e1f0, 0x1122334455667788}};
    const struct xl_address source = {0x20010db800010002, 7}, local = {0x20010db8ffff0000, 1};
    const uint64_t hash =
        xl_hash(&seed, source.high, source.low, 17 << XL_KEY_ID_SHIFT | XL_KEY_IPV6);
    const struct xl_place place = xl_place_of(hash, 32, 20480);

    cr_assert_eq(hash, 0xe4e10576c6ba59d7);
    ASSERT_COUNT(place.set[0], 18342);
    ASSERT_COUNT(place.set[1], 18367);
    ASSERT_COUNT(place.tag, 22999);
    ASSERT_COUNT(xl_entry_index(35, 100), 302);
    ASSERT_COUNT(CHUNK_ENTRIES, 32768);
    ASSERT_COUNT(xl_ban_mark(0xc000020100000000, 0, 32), 0x9a79b);
    ASSERT_COUNT(xl_ban_mark(source.high, source.low, 128), 0xdaf2);
    cr_assert_eq(xl_flow_hash(&seed, &source, &local, 443, 40000, IPPROTO_TCP), 0x7a4b6bd04bc4ac2e);
}

static void check_packed_words(void)
{
    const struct xl_usage usage = {.at_ms = 0x123456789abc, .first_slice = 5, .slice_count = 9};
    const union xl_priority priority = {
        .rule_slot = 5, .worth = XL_WORTH_REFUSED, .lapse_ms = 0x123456789abc};
    const union xl_flow flow = {.fingerprint = 0x2345678,
                                .watch = XL_WATCH_ENDS,
                                .closed_by = XL_THIS_SIDE,
                                .is_doubtful = true,
                                .end = 0x12};
    const union xl_clock clock = {.tai_offset_s = 37, .boot_tai_ms = 0x123456789abc};
    uint64_t word;

    memcpy(&word, &usage, sizeof(word));
    cr_assert_eq(le64toh(word), 0x0905123456789abc);
    cr_assert_eq(le64toh(priority.word), 0x123456789abc7f05);
    cr_assert_eq(le64toh(flow.word), 0x0000002592345678);
    cr_assert_eq(le64toh(clock.word), 0x00123456789abc25);
    ASSERT_COUNT(xl_cache_name(17, XL_KEY_IPV6, 64), 0x4540);
}

Test(format, is_still_version_3)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;

    require_privilege();
    ASSERT_OK(limiter_create_private(1024, &limiter));
    ASSERT_OK(limiter_add_request_maps(limiter));
    ASSERT_COUNT(limiter->control->format_version, 3);
    check_maps(limiter);
    check_places();
    check_packed_words();
}
