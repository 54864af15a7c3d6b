#include "cli/enact.h"

#include <string.h>

#include "host/lifelines.h"
#include "host/saved.h"
#include "kernel/attach/description.h"
#include "kernel/change/find.h"
#include "kernel/change/replace.h"
#include "kernel/load/notes.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/events.h"
#include "policy/document/statement_part.h"
#include "policy/grammar/difference.h"
#include "policy/grammar/file.h"
#include "policy/grammar/otherwise.h"
#include "policy/grammar/print.h"
#include "policy/model/missing.h"
#include "policy/readers/revocation.h"
#include "quota/notice.h"
#include "util/memory.h"

void change_request_free(struct change_request *request)
{
    policy_free(&request->policy);
    policy_free(&request->files);
    link_changes_free(&request->links);
    roster_free(&request->roster);
    free(request->fault);
}

enum result change_request_set_sources(struct change_request *request, const char *text)
{
    return text ? source_count_parse(text, &request->sources) : RESULT_OK;
}

uint32_t change_request_sources(const struct change_request *request)
{
    return request->sources ?: request->policy->sources ?: DEFAULT_SOURCES;
}

/* The error says what is wrong with the file, and stays if there is nothing to go back to. */
static bool fall_back(struct change_request *request, const struct statement_context *context)
{
    CLEANUP(policy_free) struct policy *last = NULL;
    AUTO_FREE char *fault = format_text("%s", error_message());
    AUTO_FREE char *path = fallback_path(request->file);

    if (!path || policy_read(path, context, &last) != RESULT_OK || last->is_blank) {
        error_set("%s", fault);
        return false;
    }
    warning("%s", fault);
    warning("so the last policy that was applied from %s holds; mend the file, and reload",
            request->file);
    policy_free(&request->policy);
    request->policy = last;
    request->fault = fault;
    last = NULL;
    fault = NULL;
    return true;
}

enum result change_request_read_policy(struct change_request *request, const struct call *call,
                                       const char *path)
{
    CLEANUP(lifelines_free)
    struct statement_context context = lifelines_find(option(call, OPTION_FORCE));

    context.at_boot = request->at_boot;
    request->file = path;

    const enum result result = policy_read(path, &context, &request->policy);

    if (result != RESULT_OK)
        return request->at_boot && fall_back(request, &context) ? RESULT_OK : result;
    /* Only /dev/null is empty on purpose. */
    if (request->policy->is_blank && !context.force && strcmp(path, "/dev/null") != 0) {
        error_set("%s has no statement", path);
        if (!request->at_boot || !fall_back(request, &context))
            request->blank_file = path;
    }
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

static bool concerns_interfaces(const struct change_request *request)
{
    return request->file || request->interface_count;
}

/* Only what is asked for by name, with someone there to read the error, may fail the change. */
static enum result add_wanted(struct change_request *request, const struct roster *roster)
{
    CLEANUP(wanted_interfaces_free) struct wanted_interfaces wanted = {0};

    TRY(roster_resolve(roster, &wanted));
    for (size_t i = 0; i < wanted.count; i++) {
        const struct wanted_interface *each = &wanted.items[i];
        const enum attach_mode mode = each->entry->mode;

        if (!each->ifindex)
            warning("there is no interface '%s' yet; 'xdplimit watch' attaches it when it appears",
                    each->name);
        else if (request->at_boot || is_pattern(each->entry->name))
            link_changes_offer(&request->links, each->name, mode);
        else
            TRY(link_changes_add(&request->links, each->name, mode, mode != MODE_AUTO));
    }
    return RESULT_OK;
}

static enum result add_typed(struct change_request *request, const char *text)
{
    const struct roster_entry *known = roster_find(&request->roster, text);
    struct roster_entry pattern = {.mode =
                                       request->insists || !known ? request->mode : known->mode};

    if (!is_pattern(text) || if_nametoindex(text))
        return link_changes_add(&request->links, text, request->mode, request->insists);
    TRY(interface_name_parse(text, pattern.name));
    roster_put(&request->roster, pattern.name, pattern.mode);
    return add_wanted(request, &(struct roster){&pattern, 1});
}

/* Under the lock, so that `watch` finds whatever appears later. */
static enum result plan_interfaces(struct limiter *limiter, struct change_request *request,
                                   struct roster *before)
{
    const struct policy *policy = request->policy;

    if (!request->dry_run)
        TRY(links_reclaim(limiter));
    TRY(roster_read(limiter, before));
    for (size_t i = 0; i < policy->interface_count; i++)
        roster_put(&request->roster, policy->interfaces[i].name, policy->interfaces[i].mode);
    TRY(policy->interface_count ? add_wanted(request, &request->roster)
                                : roster_read(limiter, &request->roster));
    for (size_t i = 0; i < request->interface_count; i++)
        TRY(add_typed(request, request->interfaces[i]));
    for (size_t i = 0; i < request->links.count; i++) {
        const char *name = request->links.items[i].device.name;
        const struct roster_entry *entry = roster_find(&request->roster, name);

        if (entry && entry->is_excluded)
            roster_drop(&request->roster, name);
    }
    return RESULT_OK;
}

/* `differs` is about the statements alone. */
static char *difference_text(const struct policy *before, const struct roster *roster,
                             const struct change_request *request, bool *differs)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    roster_print_difference(roster, &request->roster, out);
    *differs = policy_print_difference(before, request->policy, out);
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

bool report_links(const struct limiter *limiter, const struct link_changes *changes)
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

/* With "", any interface at all. */
static bool is_awaited(const struct roster *roster, const char *name)
{
    return *name ? roster_entry_for(roster, name) != NULL : roster->count > 0;
}

static void warn_of_idle_rules(const struct limiter *limiter, const struct policy *policy,
                               const struct roster *roster)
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
        else if (!is_awaited(roster, rule->interface))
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
    if (concerns_interfaces(request))
        TRY(roster_write(limiter, &request->roster));
    if (request->file)
        TRY(note_write(limiter, FALLBACK_NOTE, request->fault, strlen(request->fault ?: "")));

    const bool moved = report_links(limiter, &request->links);

    if (!moved && !differs && !*difference && !sources && !request->is_quiet)
        puts(is_new ? "loaded, with an empty policy" : UNCHANGED);
    fputs(request->is_quiet ? "" : difference, stdout);
    log_difference(limiter, difference);
    if (differs || moved)
        warn_of_idle_rules(limiter, request->policy, &request->roster);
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

/* NULL if no boot would need it. */
static char *text_to_keep(const struct limiter *limiter, const struct change_request *request)
{
    if (!request->file || request->fault ||
        !(request->at_boot || (fallback_is_kept(request->file) && limiter_may_save(limiter))))
        return NULL;
    return fallback_text(request->policy);
}

enum result enact(const struct call *call, struct change_request *request)
{
    CLEANUP(roster_free) struct roster roster = {0};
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

    AUTO_FREE char *kept = text_to_keep(limiter, request);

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
    if (concerns_interfaces(request))
        TRY(plan_interfaces(limiter, request, &roster));

    AUTO_FREE char *difference = difference_text(before, &roster, request, &differs);
    AUTO_FREE char *notice = NULL;

    if (differs)
        TRY(retirement_notice(limiter, before, request->policy, &notice));
    if (request->dry_run || request->prints_plan)
        print_plan(limiter, request, difference);
    if (!request->dry_run)
        TRY(make(limiter, request, differs, difference));
    if (kept && !request->dry_run)
        fallback_keep(request->file, kept);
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
