#include "kernel/change/replace.h"

#include <fcntl.h>
#include <string.h>

#include "kernel/attach/links.h"
#include "kernel/carry/transfer.h"
#include "kernel/change/commit.h"
#include "kernel/load/object.h"
#include "kernel/state/events.h"
#include "kernel/state/hand_bans.h"
#include "kernel/state/key_room.h"
#include "util/memory.h"
#include "xdplimit/flow.h"

/* The control block is staged first, so that one look tells whether anything is left. */
static enum result discard_staged(const struct pins *pins)
{
    AUTO_FREE char *control = map_staged_pin_name(MAP_CONTROL);

    if (!pins_exist(pins, control))
        return RESULT_OK;
    TRY(pins_remove(pins, PREDECESSOR_PIN));
    for (enum map map = FIRST_REPLACED_MAP; map < MAPS; map++) {
        AUTO_FREE char *name = map_staged_pin_name(map);

        if (map != MAP_CONTROL)
            TRY(pins_remove(pins, name));
    }
    return pins_remove(pins, control);
}

/* 0 keeps either. */
struct sizes {
    uint32_t sources;
    uint64_t key_entries;
};

/* The maps that both limiters use are hashed by the same seed, and keep their size. */
static enum result create_maps(struct limiter *limiter, const struct limiter *old,
                               struct sizes sizes)
{
    struct xl_geometry geometry = geometry_new(sizes.sources ?: old->control->geometry.sources);
    enum map shared = 0;

    geometry_fit_keys(
        &geometry,
        xl_max(sizes.key_entries, geometry_capacity(&old->control->geometry, XL_TABLE_API_KEYS)));
    geometry.seed = old->control->geometry.seed;
    geometry.flow_buckets = old->control->geometry.flow_buckets ?: geometry.flow_buckets;
    geometry.regular_buckets = old->control->geometry.regular_buckets ?: geometry.regular_buckets;
    limiter_close_maps(limiter);
    for (; shared < FIRST_REPLACED_MAP && old->maps[shared] >= 0; shared++)
        if ((limiter->maps[shared] = fcntl(old->maps[shared], F_DUPFD_CLOEXEC, 0)) < 0)
            return FAIL("cannot open the limiter's maps: %m");
    return limiter_create_maps(limiter, &geometry, (struct map_range){shared, PACKET_MAPS.end});
}

static void take_over_control(struct xl_control *control, const struct xl_control *old)
{
    control->next_id = old->next_id;
    control->generation = old->generation;
    control->bans_end_ms = old->bans_end_ms;
    memcpy(control->rule_bans_end_ms, old->rule_bans_end_ms, sizeof(old->rule_bans_end_ms));
    memcpy(control->duties, old->duties, sizeof(old->duties));
    memcpy(control->links, old->links, sizeof(old->links));
    control->next_event = control->events_taken = xl_excess(old->next_event, XL_EVENTS);
    control->loaded_utc_ms = old->loaded_utc_ms;
    control->hand_bans_serial = old->hand_bans_serial;
    control->credits_serial = old->credits_serial;
    control->cluster_server = old->cluster_server;
    control->cluster = old->cluster;
    memcpy(control->state_dir, old->state_dir, sizeof(old->state_dir));
    if (old->format_version == XL_FORMAT_VERSION)
        memcpy(control->backup_dir, old->backup_dir, sizeof(old->backup_dir));
    /* Format 1 has none. */
    if (old->secret[0] || old->secret[1])
        memcpy(control->secret, old->secret, sizeof(old->secret));
    control->is_staged = true;
}

static enum result take_over_policy(struct limiter *limiter, const struct limiter *old)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    TRY(snapshot_take(old, SNAPSHOT_WRITTEN, &snapshot));
    TRY(policy_install(limiter, snapshot.written, snapshot.compiled, snapshot.generation));
    limiter->pinned = true;
    return hand_bans_sweep(limiter);
}

/* While the old limiter can still be kept. */
static enum result try_programs(const struct limiter *limiter)
{
    for (enum program program = 0; program < PROGRAM_IMPORT; program++) {
        AUTO_CLOSE int fd = -1;

        TRY(program_load(limiter, program, (struct xl_setup){0}, &fd));
    }
    return RESULT_OK;
}

static enum result stage_pins(const struct limiter *limiter, const struct limiter *old)
{
    AUTO_FREE char *control = map_staged_pin_name(MAP_CONTROL);

    TRY(pins_add(&limiter->pins, control, limiter->maps[MAP_CONTROL]));
    for (enum map map = 0; map < MAPS; map++) {
        AUTO_FREE char *name = map_staged_pin_name(map);

        if (map < FIRST_REPLACED_MAP && old->maps[map] < 0) {
            TRY(pins_remove(&limiter->pins, map_pin_name(map)));
            TRY(pins_add(&limiter->pins, map_pin_name(map), limiter->maps[map]));
        } else if (map >= FIRST_REPLACED_MAP && map != MAP_CONTROL && limiter->maps[map] >= 0) {
            TRY(pins_add(&limiter->pins, name, limiter->maps[map]));
        }
    }
    return pins_add(&limiter->pins, PREDECESSOR_PIN, old->maps[MAP_CONTROL]);
}

/* The old programs give out cookies to their last packet. Too late an end costs little. */
static void expect_answers(struct limiter *limiter)
{
    limiter->control->answers_end_ms =
        limiter_now_ms(limiter) + (2ULL * XL_FLOW_PROVEN << XL_FLOW_TIME_SHIFT);
}

static enum result swap_programs(struct limiter *limiter, const struct predecessor *predecessor)
{
    struct link_status links[XL_MAX_LINKS];
    size_t count;
    bool same_code;

    TRY(transfer_catch_up(limiter->transfer));
    TRY(links_status(limiter, links, &count));
    expect_answers(limiter);
    predecessor_carry_flows(predecessor, limiter);
    for (size_t i = 0; i < count; i++)
        if (link_has_program(&links[i]))
            TRY(link_upgrade(limiter, &links[i], &same_code));
    TRY(wait_for_packets(limiter));
    predecessor_carry_flows(predecessor, limiter);
    predecessor_convert_flows(predecessor);
    return transfer_catch_up(limiter->transfer);
}

static enum result take_usual_pins(struct limiter *limiter)
{
    if (limiter->predecessor >= 0) {
        TRY(predecessor_unpin_rest(&limiter->pins));
        TRY(pins_remove(&limiter->pins, PREDECESSOR_PIN));
        close_descriptor(&limiter->predecessor);
        limiter->predecessor = -1;
    }
    for (enum map map = FIRST_REPLACED_MAP; map < MAPS; map++) {
        AUTO_FREE char *name = map_staged_pin_name(map);

        TRY(pins_rename(&limiter->pins, name, map_pin_name(map)));
    }
    __atomic_store_n(&limiter->control->is_staged, false, __ATOMIC_RELEASE);
    return RESULT_OK;
}

static enum result replace(struct limiter *limiter, const struct predecessor *predecessor,
                           struct sizes sizes)
{
    const struct limiter *old = predecessor->limiter;
    AUTO_FREE char *control = map_staged_pin_name(MAP_CONTROL);

    TRY(create_maps(limiter, old, sizes));
    take_over_control(limiter->control, old->control);
    TRY(take_over_policy(limiter, old));
    TRY(try_programs(limiter));
    TRY(transfer_open(predecessor, limiter, &limiter->transfer));
    TRY(transfer_source_counts(limiter->transfer));
    TRY(transfer_catch_up(limiter->transfer));
    /* A large table takes seconds, and what is spent meanwhile should not be admitted twice. */
    TRY(transfer_catch_up(limiter->transfer));
    TRY(stage_pins(limiter, old));
    TRY(pins_rename(&limiter->pins, control, map_pin_name(MAP_CONTROL)));

    TRY(pins_find(&limiter->pins, PREDECESSOR_PIN, &limiter->predecessor));
    TRY(swap_programs(limiter, predecessor));
    TRY(transfer_source_counts(limiter->transfer));
    return take_usual_pins(limiter);
}

static enum result replace_with(struct limiter *limiter, struct sizes sizes)
{
    CLEANUP(predecessor_close) struct predecessor predecessor = {0};

    TRY(discard_staged(&limiter->pins));
    TRY(predecessor_open(&limiter->pins, limiter->maps[MAP_CONTROL], &predecessor));
    /* An earlier release was killed in a resize. What it had carried over by then stands. */
    if (predecessor.limiter->control->is_staged) {
        TRY(pins_find(&limiter->pins, PREDECESSOR_PIN, &predecessor.limiter->predecessor));
        TRY(take_usual_pins(predecessor.limiter));
    }

    const enum result result = replace(limiter, &predecessor, sizes);

    transfer_close(&limiter->transfer);
    if (result != RESULT_OK)
        (void)discard_staged(&limiter->pins);
    return result;
}

enum result limiter_replace(struct limiter *limiter, uint32_t sources)
{
    return replace_with(limiter, (struct sizes){.sources = sources});
}

enum result limiter_fit_keys(struct limiter *limiter, const struct policy *policy)
{
    const uint64_t entries =
        limiter_has_request_maps(limiter) ? key_room_wanted(limiter, policy) : 0;

    if (entries && replace_with(limiter, (struct sizes){.key_entries = entries}) != RESULT_OK)
        return FAIL("cannot enlarge the table of API keys, so the policy stays as it was: %s",
                    error_message());
    return RESULT_OK;
}

static enum result finish_transfer(struct limiter *limiter)
{
    CLEANUP(predecessor_close) struct predecessor predecessor = {0};

    TRY(predecessor_open(&limiter->pins, limiter->predecessor, &predecessor));

    const enum result result = transfer_open(&predecessor, limiter, &limiter->transfer)
                                   ?: swap_programs(limiter, &predecessor);

    transfer_close(&limiter->transfer);
    return result;
}

enum result replacement_resume(struct limiter *limiter)
{
    if (!limiter->control->is_staged)
        return discard_staged(&limiter->pins);
    if (limiter->predecessor >= 0 && finish_transfer(limiter) != RESULT_OK)
        return FAIL("cannot finish the upgrade or resize that was begun: %s", error_message());
    return take_usual_pins(limiter);
}
