#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "kernel/attach/link_status.h"
#include "kernel/change/find.h"
#include "kernel/compile/compiled.h"
#include "policy/grammar/print.h"
#include "policy/text/quantity.h"
#include "report/figures.h"
#include "report/top.h"
#include "traffic/capture.h"
#include "traffic/history.h"
#include "util/interrupt.h"
#include "util/memory.h"
#include "util/uptime.h"

enum {
    OPTION_DROPPED = OPTION_FIRST,
    OPTION_PASSED,
    OPTION_RULE,
    OPTION_FILTER,
    OPTION_COUNT,
    OPTION_SECONDS,
    OPTION_RECENT,
    OPTION_CALM,
};

enum {
    POLL_US = 50000
};

struct recorder {
    const struct call *call;
    struct limiter *limiter;
    struct snapshot names;
    struct bpf_program *filter;
    uint64_t most;
    uint64_t span_ms;
    FILE *out;
    struct sample_file file;
    uint64_t written;
    uint64_t packets; /* that those stand for */
};

static void recorder_close(struct recorder *recorder)
{
    if (recorder->out != stdout)
        close_stream(&recorder->out);
    sample_filter_close(&recorder->filter);
    snapshot_free(&recorder->names);
    limiter_close(&recorder->limiter);
}

static enum result read_options(struct recorder *recorder)
{
    const struct call *call = recorder->call;
    const char *count = option(call, OPTION_COUNT), *seconds = option(call, OPTION_SECONDS);

    if (option(call, OPTION_DROPPED) && option(call, OPTION_PASSED))
        return BAD_INPUT("no packet is both dropped and passed; give one of the two, or neither");
    if (!!seconds + !!option(call, OPTION_RECENT) + !!option(call, OPTION_CALM) > 1)
        return BAD_INPUT("--seconds, --recent and --calm each say which time to write; give one");
    if (count && (count_parse(count, &recorder->most) != RESULT_OK || !recorder->most))
        return BAD_INPUT("'%.60s' is not a count; write one like 1000", count);
    if (seconds)
        TRY(duration_parse(seconds, &recorder->span_ms));
    if (option(call, OPTION_FILTER))
        TRY(sample_filter_open(option(call, OPTION_FILTER), &recorder->filter));
    return RESULT_OK;
}

/* Samples are for root alone, also in a file that was there before. */
static enum result open_output(struct recorder *recorder, const char *path)
{
    struct stat status;

    if (!strcmp(path, "-")) {
        recorder->out = stdout;
        return isatty(STDOUT_FILENO)
                   ? BAD_INPUT("standard output is a terminal; pipe it into 'tcpdump -nr -', or "
                               "name a file")
                   : RESULT_OK;
    }

    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    recorder->out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!recorder->out || fstat(fd, &status) || (S_ISREG(status.st_mode) && fchmod(fd, 0600)))
        return FAIL("cannot write %s: %m", path);
    return RESULT_OK;
}

/* Whether the rule has refused the packet, or has let it pass. */
static bool sample_is_of_rule(const struct xl_sample *sample, const struct xl_policy *compiled,
                              const struct xl_rule *rule)
{
    if (sample->reason != XL_PASSED)
        return sample->refuser_id == rule->id;
    return sample->generation == compiled->generation && (sample->rules & rule_bit(compiled, rule));
}

static void print_refusal(const struct xl_sample *sample, const struct xl_policy *compiled,
                          FILE *out)
{
    const struct xl_rule *rule =
        sample->refuser_id >= XL_FIRST_RULE_ID ? rule_with_id(compiled, sample->refuser_id) : NULL;

    fputs(sample->marks & XL_SAMPLE_DROPPED ? "dropped" : "passed, but observed", out);
    if (rule)
        fprintf(out, " by rule %s", rule->name);
    fprintf(out, " (%s)", sample->reason < XL_REASONS ? reason_name(sample->reason) : "other");
}

static char *verdict_text(const struct xl_sample *sample, const struct xl_policy *compiled)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);
    const char *lead = " by rule ";

    if (sample->reason != XL_PASSED)
        print_refusal(sample, compiled, out);
    else
        fputs("passed", out);
    for (size_t i = 0; sample->reason == XL_PASSED && i < compiled->rule_count; i++) {
        if (sample_is_of_rule(sample, compiled, &compiled->rules[i])) {
            fprintf(out, "%s%s", lead, compiled->rules[i].name);
            lead = " and ";
        }
    }
    fclose(out);
    return text;
}

static bool is_wanted(const struct recorder *recorder, const struct xl_sample *sample)
{
    const struct call *call = recorder->call;
    const struct xl_policy *compiled = recorder->names.compiled;

    if (option(call, sample->marks & XL_SAMPLE_DROPPED ? OPTION_PASSED : OPTION_DROPPED))
        return false;
    if (option(call, OPTION_RULE)) {
        const struct xl_rule *rule = rule_named(compiled, option(call, OPTION_RULE));

        if (!rule || !sample_is_of_rule(sample, compiled, rule))
            return false;
    }
    return !recorder->filter || sample_filter_takes(recorder->filter, sample);
}

static void record(struct recorder *recorder, const struct xl_sample *sample, uint64_t weight)
{
    if (recorder->written == recorder->most || !is_wanted(recorder, sample))
        return;

    AUTO_FREE char *verdict = verdict_text(sample, recorder->names.compiled);

    sample_file_add(&recorder->file, sample, link_name(recorder->limiter, sample->link), verdict,
                    weight);
    recorder->written++;
    recorder->packets += weight;
}

static enum result record_all(struct recorder *recorder, struct samples taken)
{
    CLEANUP(samples_free) struct samples samples = taken;

    for (size_t i = 0; i < samples.count; i++)
        record(recorder, &samples.items[i], sample_weight(&samples.items[i]));
    return fflush(recorder->out) ? FAIL("cannot write the capture: %m") : RESULT_OK;
}

static enum result record_calm(struct recorder *recorder)
{
    CLEANUP(samples_free) struct samples samples = history_usual(recorder->limiter);

    for (size_t i = 0; i < samples.count; i++) {
        struct xl_sample sample = samples.items[i];
        const double share = calm_sample_share(recorder->limiter, &sample);

        sample.rules = 0;
        record(recorder, &sample, llround((double)sample_weight(&sample) * share));
    }
    return record_all(recorder, (struct samples){0});
}

static enum result record_from_now(struct recorder *recorder, struct sample_cursor cursor)
{
    const uint64_t start_ms = uptime_ms();

    for (bool is_last = false; !is_last && recorder->written < recorder->most;) {
        usleep(POLL_US);
        is_last = is_interrupted() || uptime_ms() - start_ms >= recorder->span_ms;
        TRY(limiter_follow(&recorder->limiter));
        TRY(names_refresh(recorder->limiter, false, &recorder->names));
        TRY(samples_check(recorder->names.compiled));
        TRY(record_all(recorder, samples_read(recorder->limiter, &cursor, 0)));
    }
    return RESULT_OK;
}

static enum result run(const struct call *call)
{
    CLEANUP(recorder_close)
    struct recorder recorder = {.call = call, .most = UINT64_MAX, .span_ms = XL_FOREVER};
    const char *rule = option(call, OPTION_RULE);

    interrupt_catch(SIGINT, SA_RESTART);
    interrupt_catch(SIGTERM, SA_RESTART);
    TRY(read_options(&recorder));
    TRY(limiter_open(call->pin_dir, ACCESS_READ, &recorder.limiter));
    TRY(names_refresh(recorder.limiter, false, &recorder.names));
    TRY(samples_check(recorder.names.compiled));
    if (rule && !rule_named(recorder.names.compiled, rule))
        return BAD_INPUT("there is no rule '%.60s'; 'xdplimit show' lists them", rule);

    const struct sample_cursor cursor = samples_end(recorder.limiter);

    TRY(open_output(&recorder, call->arguments[0]));
    recorder.file = sample_file_start(recorder.out);
    TRY(record_all(&recorder, (struct samples){0}));
    if (option(call, OPTION_RECENT))
        TRY(record_all(&recorder, samples_recent(recorder.limiter, TOP_RECENT_MS)));
    else
        TRY(option(call, OPTION_CALM) ? record_calm(&recorder)
                                      : record_from_now(&recorder, cursor));
    fprintf(stderr, "%s sample%s of about %s packet%s\n", count_text(recorder.written).text,
            plural(recorder.written), count_text(recorder.packets).text, plural(recorder.packets));
    return RESULT_OK;
}

const struct command capture_command = {
    .name = "capture",
    .summary = "Write samples of the traffic as pcapng, drops included",
    .usage = "FILE|-",
    .help = "Write the samples that the limiter takes from now on, until Ctrl-C. Each has its "
            "verdict and rule as a comment. tcpdump, Wireshark and 'replay' read the file."
            "\vExamples:\n"
            "  xdplimit capture --dropped --count 20 - | tcpdump -nr -\n"
            "  xdplimit capture --seconds 10 --filter 'udp port 53' flood.pcapng\n"
            "  xdplimit capture --calm calm.pcapng",
    .options =
        (const struct argp_option[]){
            {"dropped", OPTION_DROPPED, NULL, 0, "Only packets that were dropped", 0},
            {"passed", OPTION_PASSED, NULL, 0, "Only packets that passed", 0},
            {"rule", OPTION_RULE, "NAME", 0, "Only packets that this rule dropped or passed", 0},
            {"filter", OPTION_FILTER, "EXPRESSION", 0,
             "Only packets that this tcpdump filter takes", 0},
            {"count", OPTION_COUNT, "N", 0, "Stop after this many", 0},
            {"seconds", OPTION_SECONDS, "S", 0, "Stop after this long", 0},
            {"recent", OPTION_RECENT, NULL, 0, "Write those of the last 10 s instead", 0},
            {"calm", OPTION_CALM, NULL, 0, "Write the sample of calm traffic instead", 0},
            {0},
        },
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
