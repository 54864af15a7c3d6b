#include "cli/enact.h"

#include <string.h>

#include "host/lifelines.h"
#include "host/saved.h"
#include "kernel/load/snapshot.h"
#include "kernel/replace.h"
#include "kernel/state/events.h"
#include "policy/file.h"
#include "policy/missing.h"
#include "policy/print.h"
#include "policy/revocation.h"
#include "quota/notice.h"
#include "util/memory.h"

void change_request_free(struct change_request *request)
{
    policy_free(&request->policy);
    policy_free(&request->files);
    link_changes_free(&request->links);
}

enum result change_request_set_sources(struct change_request *request, const char *text)
{
    return text ? source_count_parse(text, &request->sources) : RESULT_OK;
}

uint32_t change_request_sources(const struct change_request *request)
{
    return request->sources ?: request->policy->sources ?: DEFAULT_SOURCES;
}

enum result change_request_read_policy(struct change_request *request, const struct call *call,
                                       const char *path)
{
    CLEANUP(lifelines_free)
    struct statement_context context = lifelines_find(option(call, OPTION_FORCE));

    context.at_boot = request->at_boot;
    TRY(policy_read(path, &context, &request->policy));
    /* Only /dev/null is empty on purpose. */
    if (request->policy->is_blank && !context.force && strcmp(path, "/dev/null") != 0)
        request->blank_file = path;
    for (size_t i = 0; i < request->policy->interface_count; i++)
        TRY(link_changes_add(&request->links, request->policy->interfaces[i].name,
                             request->policy->interfaces[i].mode,
                             request->policy->interfaces[i].mode != MODE_AUTO));
    return RESULT_OK;
}

/* Of its list and key files, only what the request needs. */
static enum result read_in_force(const struct limiter *limiter,
                                 const struct change_request *request, struct policy **policy)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    if (!limiter_is_loaded(limiter)) {
        *policy = policy_new();
        return RESULT_OK;
    }
    TRY(snapshot_take(limiter, SNAPSHOT_OUTLINE, &snapshot));

    struct range hull;
    const struct document_part part =
        request->policy || snapshot.is_old
            ? DOCUMENT_WHOLE
            : statement_part(snapshot.written, request->removes, request->word_count,
                             request->words, &hull);

    if (document_part_needs_files(part)) {
        snapshot_free(&snapshot);
        TRY(snapshot_take_part(limiter, part, &snapshot));
    }
    *policy = snapshot.written;
    snapshot.written = NULL;
    policy_drop_rules(*policy, rule_has_ended);
    return RESULT_OK;
}

/* A reload in mid-flood must not let the flood in. A tier may have gone with the old file. */
static enum result keep_automatic_rules(const struct limiter *limiter, struct policy *policy)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    TRY(snapshot_take(limiter, SNAPSHOT_OUTLINE, &snapshot));
    for (size_t i = 0; i < snapshot.written->rule_count; i++) {
        struct rule *rule = &snapshot.written->rules[i];

        if (!rule->automatic || rule_has_ended(rule) || policy_rule(policy, rule->name) ||
            rule->from.tier_count || rule->except.tier_count ||
            policy->rule_count + policy->allow_count == XL_MAX_RULES)
            continue;
        policy->rules[policy->rule_count++] = *rule;
        *rule = (struct rule){0};
    }
    return RESULT_OK;
}

static enum result apply_words(const struct call *call, struct change_request *request)
{
    CLEANUP(policy_free) struct policy *files = request->files;
    CLEANUP(lifelines_free)
    struct statement_context context = lifelines_find(option(call, OPTION_FORCE));

    request->files = NULL;
    context.files = files;
    if (request->removes)
        return statement_remove(request->policy, request->word_count, request->words);
    return statement_apply(request->policy, &context, request->word_count, request->words);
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

/* 0 if the limiter stays as large as it is. */
static uint32_t new_size(const struct limiter *limiter, const struct change_request *request)
{
    const uint32_t wanted = request->sources ?: request->policy->sources;

    return limiter_is_loaded(limiter) && wanted != limiter_sources(limiter) ? wanted : 0;
}

static void print_plan(const struct limiter *limiter, const struct change_request *request,
                       const char *difference)
{
    const struct link_changes *changes = &request->links;
    const uint32_t sources = new_size(limiter, request);
    bool any = *difference || sources;

    if (sources)
        printf("- sources %u\n+ sources %u\n", limiter_sources(limiter), sources);
    for (const struct link_change *change = changes->items;
         change && change < changes->items + changes->count; change++) {
        if (link_change_is_needed(limiter, change)) {
            say("+ interface %s %s", change->device.name, attach_mode_name(change->wanted));
            any = true;
        }
    }
    if (any)
        fputs(difference, stdout);
    else
        puts(limiter_is_loaded(limiter) ? UNCHANGED
                                        : "~ the limiter is loaded, with an empty policy");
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

static bool report_links(const struct limiter *limiter, const struct link_changes *changes)
{
    bool any = false;

    for (const struct link_change *change = changes->items;
         change && change < changes->items + changes->count; change++) {
        if (change->staged.mode == MODE_AUTO)
            continue;

        AUTO_FREE char *text = format_text("attached to %s in %s mode%s%s", change->device.name,
                                           attach_mode_name(change->staged.mode),
                                           *change->why ? ": " : "", change->why);

        say("%s", text);
        event_log(limiter, XL_EVENT_INTERFACE, NULL, 0, text);
        any = true;
    }
    return any;
}

static void warn_of_idle_rules(const struct limiter *limiter, const struct policy *policy)
{
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++) {
        if (rule->unit == XL_REQUESTS || link_is_named(limiter, rule->interface))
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

enum result enact_size(struct limiter *limiter, uint32_t sources)
{
    AUTO_FREE char *text =
        format_text("resized from %u to %u sources", limiter_sources(limiter), sources);

    if (limiter_replace(limiter, sources) != RESULT_OK)
        return FAIL("cannot resize to %u sources: %s", sources, error_message());
    puts(text);
    event_log(limiter, XL_EVENT_POLICY, NULL, 0, text);
    return RESULT_OK;
}

/* The size comes last, so that the rules never wait for memory that cannot be had. */
static enum result make(struct limiter *limiter, struct change_request *request, bool differs,
                        char *difference)
{
    const bool is_new = !limiter_is_loaded(limiter);
    const uint32_t sources = new_size(limiter, request);

    if (is_new)
        TRY(limiter_create(limiter, change_request_sources(request)));
    if (differs)
        TRY(limiter_fit_keys(limiter, request->policy));
    TRY(change_make(limiter, request->policy, differs, &request->links));

    const bool moved = report_links(limiter, &request->links);

    if (!moved && !differs && !sources && !request->is_quiet)
        puts(is_new ? "loaded, with an empty policy" : UNCHANGED);
    fputs(request->is_quiet ? "" : difference, stdout);
    log_difference(limiter, difference);
    if (differs || moved)
        warn_of_idle_rules(limiter, request->policy);
    return sources ? enact_size(limiter, sources) : RESULT_OK;
}

/* A full disk or a failed template leaves an empty file, and a reload must not obey that. */
static enum result check_blank(const struct policy *before, const struct change_request *request)
{
    if (request->blank_file && policy_print_difference(before, request->policy, NULL))
        return BAD_INPUT("%s has no statement, and would remove the whole policy; if you mean "
                         "that, run 'xdplimit apply --force %s'",
                         policy_file_name(request->blank_file), request->blank_file);
    /* At boot there is no policy to keep, and an empty one may be what was saved. */
    if (request->blank_file)
        warning("%s has no statement, so it limits nothing", policy_file_name(request->blank_file));
    return RESULT_OK;
}

static void warn_of_missing_files(const struct policy *policy)
{
    CLEANUP(missing_files_free) struct missing_files files = missing_files_of(policy);

    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *text = missing_file_describe(files.items[i]);

        warning("%s", text);
    }
}

enum result enact(const struct call *call, struct change_request *request)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_free) struct policy *before = NULL;
    bool differs;

    if (request->word_count && !request->removes) {
        request->files = policy_new();
        TRY(statement_read_files(request->files, request->word_count, request->words));
    }
    TRY(limiter_find(call->pin_dir, request->dry_run ? ACCESS_READ : ACCESS_CREATE, &limiter));
    TRY(read_in_force(limiter, request, &before));
    TRY(check_blank(before, request));
    if (!request->policy)
        TRY(read_in_force(limiter, request, &request->policy));
    else if (limiter_is_loaded(limiter) && !request->policy->is_blank)
        TRY(keep_automatic_rules(limiter, request->policy));
    if (request->word_count)
        TRY(apply_words(call, request));
    if (request->at_boot)
        revocations_suspend(request->policy, before);
    else if (!option(call, OPTION_FORCE))
        TRY(revocations_refuse(request->policy, before));
    missing_files_fill(request->policy, before);
    if (request->edit)
        TRY(request->edit(request->policy, request->edit_state));
    if (!limiter_is_loaded(limiter) && !request->loads && !concerns_requests(request->policy))
        return limiter_missing(limiter);

    AUTO_FREE char *difference = difference_text(before, request->policy, &differs);
    AUTO_FREE char *notice = NULL;

    if (differs)
        TRY(retirement_notice(limiter, before, request->policy, &notice));
    if (request->dry_run || request->prints_plan)
        print_plan(limiter, request, difference);
    if (!request->dry_run)
        TRY(make(limiter, request, differs, difference));
    fputs(notice ?: "", stdout);
    policy_print_takeovers(before, request->policy, stdout);
    warn_of_missing_files(request->policy);
    return RESULT_OK;
}

enum result enact_statement(const struct call *call)
{
    AUTO_FREE char **words = allocate(call->count + 1, sizeof(*words));
    CLEANUP(change_request_free)
    struct change_request request = {.words = words, .word_count = call->count + 1};

    words[0] = (char *)call->command;
    memcpy(words + 1, call->arguments, call->count * sizeof(*words));
    return enact(call, &request);
}
