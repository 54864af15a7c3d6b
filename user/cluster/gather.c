/* From the kernel into the book. */
#include "cluster/local_bans.h"
#include "cluster/unsent.h"
#include "kernel/compile/compile.h"
#include "kernel/state/bans.h"
#include "util/text.h"

/* A lift is remembered until the ban would have ended, within these bounds. */
#define SHORTEST_LIFT_MS 60000ULL
#define LONGEST_LIFT_MS  XL_MAX_PERIOD_MS

static void note_ban(struct ban_book *book, struct shared_ban *ban, uint64_t end_ms,
                     const char *reason, enum ban_errand errand)
{
    ban->end_ms = end_ms;
    ban->lifted = ban->just_lifted = false;
    text_copy(ban->reason, sizeof(ban->reason), reason);
    book_assign(book, ban, errand);
}

static void note_lift(struct ban_book *book, struct shared_ban *ban, uint64_t now_ms)
{
    ban->end_ms = xl_min(xl_max(ban->end_ms, now_ms + SHORTEST_LIFT_MS), now_ms + LONGEST_LIFT_MS);
    ban->lifted = true;
    book_assign(book, ban, ERRAND_NEW);
}

/* Word of an unban stands for every shared ban on the subject. */
static void lift_all(struct local_bans *local, struct shared_ban *by_hand)
{
    const struct xl_policy *compiled = local->view->snapshot.compiled;
    const uint64_t now_ms = limiter_now_ms(local->view->limiter);

    note_lift(local->book, by_hand, now_ms);
    for (size_t number = 0; number < compiled->rule_count; number++) {
        struct shared_ban *ban =
            book_find(local->book, by_hand->subject, compiled->rules[number].name);

        if (ban && !ban->lifted)
            note_lift(local->book, ban, now_ms);
    }
    strict_forget(local->strict, by_hand->subject);
}

static void gather_commands(struct local_bans *local)
{
    const struct limiter *limiter = local->view->limiter;
    const uint64_t serial = hand_bans_serial(limiter);
    CLEANUP(hand_bans_free) struct hand_bans records = {0};

    if (hand_bans_read(limiter, &records) != RESULT_OK)
        return;
    local->serial = serial;
    for (size_t i = 0; i < records.count; i++) {
        const struct xl_hand_ban *terms = &records.items[i].terms;
        const struct ban_origin origin = {terms->start_utc_ms, terms->end_ms};

        if (!(terms->flags & XL_BAN_UNSENT))
            continue;

        struct shared_ban *ban =
            book_enter(local->book, subject_of_prefix(records.items[i].prefix), "");

        if (is_origin_of(ban, origin))
            continue;
        ban->origin = origin;
        if (terms->end_ms)
            note_ban(local->book, ban, terms->end_ms, terms->reason, ERRAND_NEW);
        else
            lift_all(local, ban);
    }
}

bool local_bans_have_commands(const struct local_bans *local)
{
    return local->serial != hand_bans_serial(local->view->limiter);
}

void local_bans_gather_commands(struct local_bans *local)
{
    if (local_bans_have_commands(local))
        gather_commands(local);
}

static void gather_rule_ban(struct local_bans *local, uint32_t slot)
{
    const struct limiter *limiter = local->view->limiter;
    const struct xl_entry entry = ledger_read(limiter, slot);
    const struct xl_rule *rule =
        rule_with_id(local->view->snapshot.compiled, entry.owner >> XL_KEY_ID_SHIFT);
    const struct ban_origin origin = {entry.ban.start_utc_ms, entry.ban.end_ms};

    if (!rule || rule->sharing == XL_LOCAL || origin.end_ms <= limiter_now_ms(limiter))
        return;

    const struct subject subject = subject_of_entry(rule, &entry);

    if (subject.length != entry.ban.prefix_length)
        return;

    struct shared_ban *ban = book_enter(local->book, subject, rule->name);

    if (!is_origin_of(ban, origin))
        note_ban(local->book, ban, origin.end_ms, "", ERRAND_NEW);
    ban->origin = origin;
}

void local_bans_gather_rules(struct local_bans *local)
{
    struct slots slots = ledger_slots(local->view->limiter, XL_TABLE_BANS);

    while ((slots.first = next_unsent(local->view->limiter, slots)) < slots.end)
        gather_rule_ban(local, slots.first++);
}

void local_bans_gather_all(struct local_bans *local)
{
    CLEANUP(bans_free) struct bans bans = {0};

    gather_commands(local);
    local_bans_gather_rules(local);
    if (bans_read(local->view->limiter, local->view->snapshot.compiled, &bans) != RESULT_OK)
        return;
    for (size_t i = 0; i < bans.count; i++) {
        const struct ban *found = &bans.items[i];
        const char *rule = found->rule ? found->rule->name : "";

        if (!found->shared || book_find(local->book, found->subject, rule))
            continue;

        struct shared_ban *ban = book_enter(local->book, found->subject, rule);

        ban->stamp = STAMP_UNKNOWN;
        note_ban(local->book, ban, found->end_ms, found->reason, ERRAND_RESTORE);
    }
}
