/*
 * Format 1 of the pinned state, which a later binary must read from a running limiter. Do not edit
 * a figure here: raise XL_FORMAT_VERSION and add a migration.
 */
#include <bpf/bpf.h>

#include "harness/rig.h"
#include "support/privilege.h"
#include "xdplimit/credit.h"
#include "xdplimit/events.h"
#include "xdplimit/memo.h"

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
PINNED(xl_entry, held, 22, 1);
PINNED(xl_entry, blocked_until_ms, 24, 8);
PINNED(xl_entry, usage, 32, 160);

PINNED(xl_standing, seen, 0, 4);
PINNED(xl_standing, held_until, 4, 4);

PINNED(xl_memo, address, 0, 8);
PINNED(xl_memo, refusal, 8, 8);
PINNED(xl_memo, name, 16, 4);
PINNED(xl_memo, slot, 20, 4);
PINNED(xl_memo, seen_ms, 24, 4);
PINNED(xl_memo, passed, 28, 2);
PINNED(xl_memo, dropped, 30, 2);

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
PINNED(xl_stats, observed, 144, 16);
PINNED(xl_stats, untracked, 160, 16);
PINNED(xl_stats, resets, 176, 8);
PINNED(xl_stats, bans_missed, 184, 8);
PINNED(xl_stats, events_missed, 192, 8);
PINNED(xl_stats, requests_admitted, 200, 8);
PINNED(xl_stats, requests_refused, 208, 8);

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
PINNED(xl_event, rule, 48, 32);
PINNED(xl_event, text, 80, 120);

PINNED(xl_rule, limit, 0, 48);
PINNED(xl_rule, strikes, 48, 48);
PINNED(xl_rule, key_mask, 96, 32);
PINNED(xl_rule, ban_ms, 128, 8);
PINNED(xl_rule, id, 136, 4);
PINNED(xl_rule, ledger_id, 140, 4);
PINNED(xl_rule, unit, 144, 1);
PINNED(xl_rule, action, 145, 1);
PINNED(xl_rule, sharing, 146, 1);
PINNED(xl_rule, per_key, 147, 1);
PINNED(xl_rule, leaky, 148, 1);
PINNED(xl_rule, position, 149, 1);
PINNED(xl_rule, quick, 150, 1);
PINNED(xl_rule, revision, 154, 2);
PINNED(xl_rule, slot, 156, 1);
PINNED(xl_rule, per_total, 157, 1);
PINNED(xl_rule, key_length, 158, 2);
PINNED(xl_rule, name, 160, 32);

PINNED(xl_span, first, 0, 16);
PINNED(xl_span, rules, 16, 8);
PINNED(xl_span, listed, 24, 4);

PINNED(xl_bucket, first, 0, 4);
PINNED(xl_bucket, count, 4, 4);

PINNED(xl_address_table, base, 0, 8);
PINNED(xl_address_table, reach, 8, 8);
PINNED(xl_address_table, marks_cell, 16, 4);
PINNED(xl_address_table, buckets_cell, 20, 4);
PINNED(xl_address_table, coarse_shift, 24, 1);
PINNED(xl_address_table, mark_shift, 25, 1);
PINNED(xl_address_table, bucket_shift, 26, 1);
PINNED(xl_address_table, coarse, 32, 8192);

PINNED(xl_policy, all, 0, 8);
PINNED(xl_policy, enforcing, 8, 8);
PINNED(xl_policy, otherwise, 16, 8);
PINNED(xl_policy, connections, 24, 8);
PINNED(xl_policy, requests, 32, 8);
PINNED(xl_policy, replies, 40, 8);
PINNED(xl_policy, with_ports, 48, 8);
PINNED(xl_policy, with_source_ports, 56, 8);
PINNED(xl_policy, with_from, 64, 8);
PINNED(xl_policy, not_from, 72, 8);
PINNED(xl_policy, with_to, 80, 8);
PINNED(xl_policy, banning, 88, 8);
PINNED(xl_policy, banning_all, 96, 8);
PINNED(xl_policy, first_ephemeral_port, 104, 2);
PINNED(xl_policy, bank, 106, 1);
PINNED(xl_policy, has_lists, 107, 1);
PINNED(xl_policy, observe, 108, 1);
PINNED(xl_policy, guards, 109, 1);
PINNED(xl_policy, rule_count, 110, 1);
PINNED(xl_policy, rules, 112, 12864);
PINNED(xl_policy, allowances, 12976, 768);
PINNED(xl_policy, by_link, 13744, 2048);
PINNED(xl_policy, by_protocol, 15792, 2048);
PINNED(xl_policy, sources, 17840, 16448);
PINNED(xl_policy, destinations, 34288, 16448);
PINNED(xl_policy, by_port, 50736, 524288);
PINNED(xl_policy, by_source_port, 575024, 524288);

PINNED(xl_geometry, seed, 0, 40);
PINNED(xl_geometry, tables, 40, 32);
PINNED(xl_geometry, sources, 72, 4);
PINNED(xl_geometry, filter_buckets, 76, 4);
PINNED(xl_geometry, tick_ns, 80, 4);
PINNED(xl_geometry, memo_lines, 84, 4);

PINNED(xl_link, name, 0, 16);
PINNED(xl_link, netns, 16, 8);
PINNED(xl_link, ifindex, 24, 4);
PINNED(xl_link, wanted_mode, 28, 1);
PINNED(xl_link, mode, 29, 1);
PINNED(xl_link, conntrack, 30, 1);

PINNED(xl_cluster, reported_ms, 0, 8);
PINNED(xl_cluster, state, 8, 4);
PINNED(xl_cluster, fault, 16, 80);

PINNED(xl_control, format_version, 0, 4);
PINNED(xl_control, next_id, 4, 4);
PINNED(xl_control, generation, 8, 8);
PINNED(xl_control, pardons, 16, 8);
PINNED(xl_control, bans_end_ms, 24, 8);
PINNED(xl_control, hand_bans_end_ms, 32, 8);
PINNED(xl_control, hand_ban_lengths, 40, 48);
PINNED(xl_control, tai_offset_ms, 88, 8);
PINNED(xl_control, geometry, 96, 88);
PINNED(xl_control, duties, 184, 2048);
PINNED(xl_control, rule_bans_end_ms, 2232, 1024);
PINNED(xl_control, links, 3256, 8192);
PINNED(xl_control, probe, 11448, 48);
PINNED(xl_control, next_event, 11496, 8);
PINNED(xl_control, loaded_utc_ms, 11504, 8);
PINNED(xl_control, hand_bans_serial, 11512, 8);
PINNED(xl_control, cluster, 11520, 96);
PINNED(xl_control, cluster_place, 11616, 8);
PINNED(xl_control, hand_ban_marks, 12528, 8192);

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

static const struct {
    const char *pin;
    const char *name; /* as the kernel cuts it */
    enum bpf_map_type type;
    uint32_t key_size;
    uint32_t value_size;
} maps[MAPS] = {
    [MAP_POLICY] = {"policy", "xdplimit_policy", BPF_MAP_TYPE_ARRAY, 4, 1099312},
    [MAP_LISTS] = {"lists", "xdplimit_lists", BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4},
    [MAP_DOCUMENTS] = {"documents", "xdplimit_docs", BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4},
    [MAP_FILTER] = {"filter", "xdplimit_filter", BPF_MAP_TYPE_ARRAY, 4, 16},
    [MAP_EVENTS] = {"events", "xdplimit_events", BPF_MAP_TYPE_ARRAY, 4, 200},
    [MAP_FRAGMENTS] = {"fragments", "xdplimit_frags", BPF_MAP_TYPE_ARRAY, 4, 8},
    [MAP_BANS] = {"bans", "xdplimit_bans", BPF_MAP_TYPE_HASH, 24, 104},
    [MAP_CPU] = {"cpu", "xdplimit_cpu", BPF_MAP_TYPE_PERCPU_ARRAY, 4, 4120},
    [MAP_STATS] = {"stats", "xdplimit_stats", BPF_MAP_TYPE_PERCPU_ARRAY, 4, 216},
    [MAP_RULES] = {"rules", "xdplimit_rules", BPF_MAP_TYPE_PERCPU_ARRAY, 4, 80},
    [MAP_SOURCES] = {"sources", "xdplimit_source", BPF_MAP_TYPE_LRU_PERCPU_HASH, 24, 32},
    [MAP_MEMOS] = {"memos", "xdplimit_memos", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_LOCKS] = {"locks", "xdplimit_locks", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_TAGS] = {"tags", "xdplimit_tags", BPF_MAP_TYPE_ARRAY, 4, 32},
    [MAP_STANDINGS] = {"standings", "xdplimit_stand", BPF_MAP_TYPE_ARRAY, 4, 128},
    [MAP_UNSENT] = {"unsent", "xdplimit_unsent", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_LEDGER] = {"ledger", "xdplimit_ledger", BPF_MAP_TYPE_ARRAY, 4, 192},
    [MAP_CONTROL] = {"control", "xdplimit_ctl", BPF_MAP_TYPE_ARRAY, 4, 20720},
    [MAP_REQUEST_LOCKS] = {"request_locks", "xdplimit_rq_loc", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_REQUEST_TAGS] = {"request_tags", "xdplimit_rq_tag", BPF_MAP_TYPE_ARRAY, 4, 32},
    [MAP_REQUEST_STANDINGS] = {"request_standings", "xdplimit_rq_sta", BPF_MAP_TYPE_ARRAY, 4, 128},
    [MAP_REQUEST_UNSENT] = {"request_unsent", "xdplimit_rq_uns", BPF_MAP_TYPE_ARRAY, 4, 64},
    [MAP_REQUEST_LEDGER] = {"request_ledger", "xdplimit_rq_led", BPF_MAP_TYPE_ARRAY, 4, 192},
};

static void check_maps(const struct limiter *limiter)
{
    for (enum map map = 0; map < MAPS; map++) {
        struct bpf_map_info info = {0};
        uint32_t size = sizeof(info);

        cr_assert(maps[map].pin, "format 1 has no map '%s'", map_pin_name(map));
        MUST(bpf_obj_get_info_by_fd(limiter->maps[map], &info, &size) == 0);
        ASSERT_TEXT(map_pin_name(map), maps[map].pin);
        ASSERT_TEXT(info.name, maps[map].name);
        ASSERT_COUNT(info.type, maps[map].type);
        ASSERT_COUNT(info.key_size, maps[map].key_size);
        ASSERT_COUNT(info.value_size, maps[map].value_size);
    }
}

/* A key that hashed elsewhere would lose its budget and its ban. */
static void check_places(void)
{
    const struct xl_seed seed = {{0x0123456789abcdef, 0xfedcba9876543210, 0x0f1e2d3c4b5a6978,
                                  0x8796a5b4c3d2e1f0, 0x1122334455667788}};
    const struct xl_key key = {{0x20010db800010002, 7}, 17 << XL_KEY_ID_SHIFT | XL_KEY_IPV6, 0};
    const struct xl_place place = xl_place_of(xl_hash(&seed, &key), 32, 20480);

    cr_assert_eq(xl_hash(&seed, &key), 0xe4e10576c6ba59d7);
    ASSERT_COUNT(place.set[0], 18342);
    ASSERT_COUNT(place.set[1], 18367);
    ASSERT_COUNT(place.tag, 22999);
    ASSERT_COUNT(xl_entry_index(35, 100), 302);
    ASSERT_COUNT(xl_ban_mark(XL_IPV4, 0xc000020100000000), 0xc000);
    ASSERT_COUNT(xl_ban_mark(XL_IPV6, key.address.high), 0x2db9);
}

static void check_packed_words(void)
{
    const struct xl_usage usage = {.at_ms = 0x123456789abc, .first_slice = 5, .slice_count = 9};
    uint64_t word;

    memcpy(&word, &usage, sizeof(word));
    cr_assert_eq(le64toh(word), 0x0905123456789abc);
    cr_assert_eq(xl_credit_word(0x1234, 0x56), 0x8000001234000056);
    ASSERT_COUNT(xl_memo_name(17, XL_IPV6, 64), 0x11c0);
    ASSERT_COUNT(xl_held_until(4096), 5);
}

Test(format, is_still_version_1)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;

    require_privilege();
    ASSERT_OK(limiter_create_private(1024, &limiter));
    ASSERT_OK(limiter_add_request_maps(limiter));
    ASSERT_COUNT(limiter->control->format_version, 1);
    check_maps(limiter);
    check_places();
    check_packed_words();
}
