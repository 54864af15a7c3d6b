/* The commands attach, detach and unload. */
#include "cli/command.h"
#include "cli/enact.h"
#include "kernel/attach/roster.h"
#include "kernel/attach/unload.h"
#include "kernel/change/find.h"
#include "kernel/state/events.h"
#include "store/checkpoint.h"
#include "util/memory.h"

enum {
    OPTION_LIMIT = OPTION_FIRST,
    OPTION_POLICY,
    OPTION_MODE,
    OPTION_SOURCES,
    OPTION_ALL,
    OPTION_VANISHED,
};

static enum result run_attach(const struct call *call)
{
    char *const limit[] = {"limit", "default", (char *)option(call, OPTION_LIMIT), "otherwise"};
    CLEANUP(change_request_free)
    struct change_request request = {
        .words = limit,
        .loads = true,
        .interfaces = call->arguments,
        .interface_count = call->count,
        .insists = option(call, OPTION_MODE),
    };

    if (option(call, OPTION_LIMIT))
        request.word_count = ARRAY_SIZE(limit);
    if (option(call, OPTION_MODE))
        TRY(attach_mode_parse(option(call, OPTION_MODE), &request.mode));
    TRY(change_request_set_sources(&request, option(call, OPTION_SOURCES)));
    if (option(call, OPTION_POLICY))
        TRY(change_request_read_policy(&request, call, option(call, OPTION_POLICY)));
    return enact(call, &request);
}

const struct command attach_command = {
    .name = "attach",
    .summary = "Start limiting on interfaces",
    .usage = "IFACE...",
    .help =
        "Load the limiter if need be, and attach it. All its interfaces share one policy and one "
        "budget for each source. It goes on with no process running. A pattern also stands for "
        "the interfaces that 'watch' finds later.\vExamples:\n"
        "  xdplimit attach eth0\n"
        "  xdplimit attach eth0 eth1 --limit 1000/s\n"
        "  xdplimit attach 'tap*'\n"
        "  xdplimit attach wg0 --mode tc --policy policy.conf",
    .options =
        (const struct argp_option[]){
            {"limit", OPTION_LIMIT, "RATE", 0, "The same as 'limit default RATE otherwise'", 0},
            {"policy", OPTION_POLICY, "FILE", 0, "Replace the policy with this file's", 0},
            {"mode", OPTION_MODE, "MODE", 0,
             "auto (native XDP where that is faster, else TC), native, generic or tc (default: "
             "auto)",
             0},
            SOURCES_OPTION(OPTION_SOURCES),
            {"force", OPTION_FORCE, NULL, 0, "With --policy, as for 'apply'", 0},
            {0},
        },
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run_attach,
};

struct detachment {
    struct limiter *limiter;
    struct roster roster;
    bool any;
};

static void report(struct detachment *detachment, const char *name)
{
    AUTO_FREE char *text = format_text("detached from %s", name);

    say("%s", text);
    if (limiter_is_loaded(detachment->limiter))
        event_log(detachment->limiter, XL_EVENT_INTERFACE, NULL, 0, text);
    detachment->any = true;
}

/* The roster comes first, so that `watch` undoes nothing, even if this is killed. */
static enum result detach(struct detachment *detachment, const char *name)
{
    struct roster *roster = &detachment->roster;
    const struct roster_entry *entry = roster_find(roster, name);
    const bool was_named = entry && !entry->is_excluded;
    bool detached;

    TRY(roster_release(roster, name));
    TRY(roster_write(detachment->limiter, roster));
    TRY(link_detach(detachment->limiter, name, &detached));
    if (detached || was_named)
        report(detachment, name);
    if (detached && (entry = roster_pattern_for(roster, name)))
        warning("%s matches '%s', so applying a file with that pattern attaches it again", name,
                entry->name);
    return RESULT_OK;
}

/* With NULL, every one. */
static enum result detach_matching(struct detachment *detachment, const char *pattern)
{
    struct link_status links[XL_MAX_LINKS];
    size_t count;

    if (pattern && roster_drop(&detachment->roster, pattern))
        report(detachment, pattern);
    TRY(roster_write(detachment->limiter, &detachment->roster));
    TRY(links_status(detachment->limiter, links, &count));
    for (size_t i = 0; i < count; i++)
        if (!links[i].elsewhere && (!pattern || pattern_matches(pattern, links[i].name)))
            TRY(detach(detachment, links[i].name));
    return RESULT_OK;
}

static enum result detach_named(struct detachment *detachment, const struct call *call)
{
    for (size_t i = 0; i < call->count; i++) {
        const char *name = call->arguments[i];
        uint32_t ifindex;

        TRY(interface_index(name, &ifindex));
        if (!ifindex && !is_pattern(name) && !roster_find(&detachment->roster, name) &&
            link_find(detachment->limiter, name) == NO_LINK)
            return FAIL("there is no interface '%s' in this network namespace; 'xdplimit status' "
                        "lists those attached",
                        name);
    }
    for (size_t i = 0; i < call->count; i++)
        TRY((is_pattern(call->arguments[i]) ? detach_matching : detach)(detachment,
                                                                        call->arguments[i]));
    return RESULT_OK;
}

static enum result detach_all(struct detachment *detachment)
{
    CLEANUP(strays_free) struct strays strays = {0};

    TRY(strays_find(detachment->limiter, &strays));
    for (size_t i = 0; i < detachment->roster.count; i++) {
        const struct roster_entry *entry = &detachment->roster.items[i];

        if (!entry->is_excluded && !if_nametoindex(entry->name) &&
            link_find(detachment->limiter, entry->name) == NO_LINK)
            report(detachment, entry->name);
    }
    roster_free(&detachment->roster);
    TRY(detach_matching(detachment, NULL));
    for (size_t i = 0; i < strays.count; i++)
        TRY(detach(detachment, strays.items[i].name));
    return RESULT_OK;
}

/* A name would not do: a deleted container's eth0 is also the name of the host's. */
static enum result forget_vanished(struct detachment *detachment)
{
    struct link_status links[2 * XL_MAX_LINKS];
    size_t count;

    TRY(links_status(detachment->limiter, links, &count));
    TRY(links_add_awaited(detachment->limiter, links, ARRAY_SIZE(links), &count));
    for (const struct link_status *link = links; link < links + count; link++) {
        if (link_has_program(link))
            continue;
        if (link->state == LINK_DETACHED && !link->elsewhere)
            TRY(roster_release(&detachment->roster, link->name));
        else if (!link->elsewhere)
            roster_drop(&detachment->roster, link->name);
        TRY(roster_write(detachment->limiter, &detachment->roster));
        if (link->link != NO_LINK)
            link_forget(detachment->limiter, link->link);
        report(detachment, link->name);
    }
    return RESULT_OK;
}

static void detachment_free(struct detachment *detachment)
{
    roster_free(&detachment->roster);
    limiter_close(&detachment->limiter);
}

static enum result run_detach(const struct call *call)
{
    CLEANUP(detachment_free) struct detachment detachment = {0};
    const bool all = option(call, OPTION_ALL), vanished = option(call, OPTION_VANISHED);

    if ((call->count > 0) == (all || vanished))
        return BAD_INPUT(
            "write 'xdplimit detach IFACE...', or give --all or --vanished with no interface");
    TRY(limiter_find(call->pin_dir, ACCESS_CHANGE, &detachment.limiter));
    TRY(roster_read(detachment.limiter, &detachment.roster));
    TRY(all ? detach_all(&detachment) : detach_named(&detachment, call));
    if (vanished)
        TRY(forget_vanished(&detachment));
    if (!detachment.any)
        puts(UNCHANGED);
    return RESULT_OK;
}

const struct command detach_command = {
    .name = "detach",
    .summary = "Leave interfaces, and keep the policy and counters",
    .usage = "IFACE...\n--all|--vanished",
    .help = "Stop limiting on interfaces, and stop waiting for them. The policy, bans, budgets and "
            "counters stay.\vExamples:\n"
            "  xdplimit detach eth1\n"
            "  xdplimit detach 'tap*'\n"
            "  xdplimit detach --all",
    .options =
        (const struct argp_option[]){
            {"all", OPTION_ALL, NULL, 0, "Every interface of this network namespace", 0},
            {"vanished", OPTION_VANISHED, NULL, 0,
             "Those of any namespace that are gone or have lost their program", 0},
            {0},
        },
    .most_arguments = ANY_NUMBER,
    .run = run_detach,
};

/* NULL if it has none, or if its state is past reading. */
static char *find_store(const char *pin_dir, uint64_t *limiter_id)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;

    if (limiter_open(pin_dir, ACCESS_READ, &limiter) != RESULT_OK)
        return NULL;
    *limiter_id = limiter_loaded_utc_ms(limiter);
    return store_path_for_bans(limiter);
}

static enum result run_unload(const struct call *call)
{
    uint64_t limiter_id = 0;
    AUTO_FREE char *store = find_store(call->pin_dir, &limiter_id);
    bool removed;

    TRY(limiter_unload(call->pin_dir, option(call, OPTION_FORCE), &removed));
    if (store && checkpoint_mark_unloaded(store, limiter_id) != RESULT_OK)
        warning("its bans may come back: %s", error_message());
    puts(removed ? "unloaded" : UNCHANGED);
    return RESULT_OK;
}

const struct command unload_command = {
    .name = "unload",
    .summary = "Remove the limiter from the kernel",
    .help = "Detach from every interface in every network namespace, and remove the policy, bans "
            "and counters. It works on damaged state too, and leaves saved files alone.\vExample:\n"
            "  xdplimit unload",
    .options =
        (const struct argp_option[]){
            {"force", OPTION_FORCE, NULL, 0,
             "Also detach a limiter with this pin path in another mount namespace", 0},
            {0},
        },
    .run = run_unload,
};
