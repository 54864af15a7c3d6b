#include "cli/enact.h"

#include <string.h>

#include "host/lifelines.h"
#include "host/saved.h"
#include "kernel/events.h"
#include "kernel/snapshot.h"
#include "policy/file.h"
#include "policy/print.h"
#include "util/memory.h"

void wish_free(struct wish *wish)
{
    policy_free(&wish->policy);
    moves_free(&wish->moves);
}

enum result wish_set_sources(struct wish *wish, const char *text)
{
    return text ? source_count_parse(text, &wish->sources) : RESULT_OK;
}

uint32_t wish_sources(const struct wish *wish)
{
    return wish->sources ?: wish->policy->sources ?: DEFAULT_SOURCES;
}

enum result wish_read_policy(struct wish *wish, const struct call *call, const char *path)
{
    CLEANUP(lifelines_free)
    struct statement_context context = lifelines_find(option(call, OPTION_FORCE));

    TRY(policy_read(path, &context, &wish->policy));
    /* Only /dev/null is empty on purpose. */
    if (wish->policy->is_blank && !context.force && strcmp(path, "/dev/null") != 0)
        wish->blank_file = path;
    for (size_t i = 0; i < wish->policy->interface_count; i++)
        TRY(moves_add(&wish->moves, wish->policy->interfaces[i].name,
                      wish->policy->interfaces[i].mode,
                      wish->policy->interfaces[i].mode != MODE_AUTO));
    return RESULT_OK;
}

static enum result read_in_force(const struct limiter *limiter, struct policy **policy)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    if (!limiter->control) {
        *policy = policy_new();
        return RESULT_OK;
    }
    TRY(snapshot_take(limiter, SNAPSHOT_WRITTEN, &snapshot));
    *policy = snapshot.written;
    snapshot.written = NULL;
    return RESULT_OK;
}

static enum result apply_words(const struct call *call, struct wish *wish)
{
    CLEANUP(lifelines_free)
    struct statement_context context = lifelines_find(option(call, OPTION_FORCE));

    if (wish->removes)
        return statement_remove(wish->policy, wish->word_count, wish->words);
    return statement_apply(wish->policy, &context, wish->word_count, wish->words);
}

/* Requests need no interface, so their statements may come first. */
static bool concerns_requests(const struct policy *policy)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (policy->rules[i].unit == XL_REQUESTS)
            return true;
    return policy->key_list_count > 0;
}

static char *difference_text(const struct policy *before, const struct policy *after, bool *differs)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    *differs = policy_print_difference(before, after, out);
    fclose(out);
    return text;
}

static void print_plan(const struct limiter *limiter, const struct moves *moves,
                       const char *difference)
{
    bool any = *difference;

    for (const struct move *move = moves->items; move && move < moves->items + moves->count;
         move++) {
        if (move_is_needed(limiter, move)) {
            say("+ interface %s %s", move->device.name, attach_mode_name(move->wanted));
            any = true;
        }
    }
    fputs(any ? difference : UNCHANGED "\n", stdout);
}

/* A long difference must not push all else out of the log. */
static void log_difference(const struct limiter *limiter, char *difference)
{
    enum {
        MOST_LINES = 20
    };
    size_t lines = 0;

    for (const char *line; (line = strsep(&difference, "\n")) && *line;)
        if (++lines <= MOST_LINES)
            event_log(limiter, XL_EVENT_POLICY, NULL, 0, line);
    if (lines > MOST_LINES) {
        AUTO_FREE char *rest = format_text("and %zu more changes", lines - MOST_LINES);

        event_log(limiter, XL_EVENT_POLICY, NULL, 0, rest);
    }
}

static bool report_moves(const struct limiter *limiter, const struct moves *moves)
{
    bool any = false;

    for (const struct move *move = moves->items; move && move < moves->items + moves->count;
         move++) {
        if (move->staged.mode == MODE_AUTO)
            continue;

        AUTO_FREE char *text =
            format_text("attached to %s in %s mode%s%s", move->device.name,
                        attach_mode_name(move->staged.mode), *move->why ? ": " : "", move->why);

        say("%s", text);
        event_log(limiter, XL_EVENT_INTERFACE, NULL, 0, text);
        any = true;
    }
    return any;
}

static bool is_attached(const struct limiter *limiter, const char *name)
{
    for (size_t i = 0; i < XL_MAX_LINKS; i++)
        if (*limiter->control->links[i].name &&
            (!*name || !strcmp(limiter->control->links[i].name, name)))
            return true;
    return false;
}

static void warn_of_idle_rules(const struct limiter *limiter, const struct policy *policy)
{
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++) {
        if (rule->unit == XL_REQUESTS || is_attached(limiter, rule->interface))
            continue;

        char name[IF_NAMESIZE];

        if (if_indextoname(if_nametoindex(rule->interface), name) &&
            strcmp(name, rule->interface) != 0)
            warning("rule '%s' sees no packets, as %s is an alternative name; write 'on %s'",
                    rule->name, rule->interface, name);
        else
            warning("rule '%s' sees no packets until you run 'xdplimit attach %s'", rule->name,
                    *rule->interface ? rule->interface : "IFACE");
        if (!*rule->interface)
            return;
    }
}

static enum result make(struct limiter *limiter, struct wish *wish, bool differs, char *difference)
{
    const bool is_new = !limiter->control;

    if (is_new)
        TRY(limiter_create(limiter, wish_sources(wish)));
    TRY(change_make(limiter, wish->policy, differs, &wish->moves));

    const bool moved = report_moves(limiter, &wish->moves);

    if (!moved && !differs)
        puts(is_new ? "loaded, with an empty policy" : UNCHANGED);
    fputs(difference, stdout);
    log_difference(limiter, difference);
    if (differs || moved)
        warn_of_idle_rules(limiter, wish->policy);
    return RESULT_OK;
}

/* A file's size only warns: its rules must not wait for a reload that would cost all state. */
static enum result check_sources(uint32_t loaded, const struct wish *wish)
{
    if (wish->sources && wish->sources != loaded)
        return FAIL("the limiter was loaded with --sources %u; to change that, run 'xdplimit "
                    "save', 'xdplimit unload' and 'xdplimit apply " SAVED_POLICY " --sources %u'",
                    loaded, wish->sources);
    if (wish->policy && wish->policy->sources && wish_sources(wish) != loaded)
        warning("the limiter was loaded for %u sources; 'sources %u' waits for the next boot, or "
                "for 'xdplimit unload'",
                loaded, wish->policy->sources);
    return RESULT_OK;
}

/* A full disk or a failed template leaves an empty file, and a reload must not obey that. */
static enum result check_blank(const struct policy *before, const struct wish *wish)
{
    if (wish->blank_file && policy_print_difference(before, wish->policy, NULL))
        return BAD_INPUT("%1$s has no statement, and would remove the whole policy; if you mean "
                         "that, run 'xdplimit apply --force %1$s'",
                         wish->blank_file);
    /* At boot there is no policy to keep, and an empty one may be what was saved. */
    if (wish->blank_file)
        warning("%s has no statement, so it limits nothing", wish->blank_file);
    return RESULT_OK;
}

enum result enact(const struct call *call, struct wish *wish)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_free) struct policy *before = NULL;
    bool differs;

    TRY(limiter_find(call->pin_dir, wish->dry_run ? ACCESS_READ : ACCESS_CREATE, &limiter));
    if (limiter->control)
        TRY(check_sources(limiter->control->geometry.sources, wish));
    TRY(read_in_force(limiter, &before));
    TRY(check_blank(before, wish));
    if (!wish->policy)
        TRY(read_in_force(limiter, &wish->policy));
    if (wish->word_count)
        TRY(apply_words(call, wish));
    if (!limiter->control && !wish->loads && !concerns_requests(wish->policy))
        return limiter_missing(limiter);

    AUTO_FREE char *difference = difference_text(before, wish->policy, &differs);

    if (wish->dry_run)
        print_plan(limiter, &wish->moves, difference);
    else
        TRY(make(limiter, wish, differs, difference));
    policy_print_takeovers(before, wish->policy, stdout);
    return RESULT_OK;
}

enum result enact_statement(const struct call *call)
{
    AUTO_FREE char **words = allocate(call->count + 1, sizeof(*words));
    CLEANUP(wish_free) struct wish wish = {.words = words, .word_count = call->count + 1};

    words[0] = (char *)call->command;
    memcpy(words + 1, call->arguments, call->count * sizeof(*words));
    return enact(call, &wish);
}
