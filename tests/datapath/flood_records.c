/* The log of floods, as the real programs keep it, on a set clock. */
#include "e2e/harness/json.h"
#include "harness/rig.h"
#include "lab/command.h"
#include "report/flood.h"

#define VICTIM4 "198.51.100.9"
#define VICTIM6 "2001:db8:1::9"

typedef struct frame (*frames)(uint32_t number);

static void send_for(struct rig *rig, unsigned seconds, unsigned rate, frames frame)
{
    static uint32_t number;

    for (unsigned step = 0; step < seconds * 50; step++, wait_ms(rig, SECOND_MS / 50))
        for (unsigned i = 0; i < rate / 50; i++)
            send_frame(rig, frame(number++));
}

static const char *status(const struct rig *rig)
{
    const struct situation situation = situation_of(rig->limiter);
    json_auto_t *all = json_object();

    situation_add_json(&situation, true, all);

    AUTO_FREE char *dumped = json_dumps(all, 0);

    return text("%s", dumped);
}

#define NUMBER(path) json_integer_at(status(rig), path)
#define WORDS(path)  json_string_at(status(rig), path)

static struct frame reflected(uint32_t number)
{
    return UDP(nth_source(XL_IPV4, number), 1024 + number % 5000, .source_port = 123, .to = VICTIM4,
               .size = 400);
}

ON_BOTH_HOOKS(flood_records, pulses_are_one_flood_that_outlasts_its_rule)
{
    BEGIN(rig, "limit ntp 0/s udp sport 123");
    send_for(rig, 2, 400, reflected);
    ASSERT_CONTAINS(status(rig), "\"flood\": null, \"last_flood\": null");
    ASSERT_COUNT(NUMBER("rates.dropped.packets"), 400);
    for (unsigned pulse = 0; pulse < 3; pulse++) {
        wait_ms(rig, 5 * SECOND_MS);
        send_for(rig, 2, 1000, reflected);
    }
    ASSERT_BETWEEN(NUMBER("rates.dropped.packets"), 700, 1300);
    ASSERT_TEXT(WORDS("flood.summary"),
                "udp from many sources port 123 to " VICTIM4 ", held by rule ntp");
    BEGIN(rig, "limit other 1/s tcp");
    ASSERT_COUNT(NUMBER("rates.dropped.packets"), 0);
    ASSERT_CONTAINS(status(rig), "\"flood\": null");
    ASSERT_CONTAINS(status(rig), "\"seconds\": 15.9");
    ASSERT_TEXT(WORDS("last_flood.held_by.0"), "rule ntp");
    ASSERT_COUNT(NUMBER("last_flood.id"), 1);
    ASSERT_COUNT(NUMBER("last_flood.pulses"), 3);
    ASSERT_COUNT(NUMBER("last_flood.active_seconds"), 6);
    ASSERT_BETWEEN(NUMBER("last_flood.total.packets"), 5400, 6600);
    ASSERT_BETWEEN(NUMBER("last_flood.peak.packets"), 900, 1300);
    ASSERT_COUNT(NUMBER("last_flood.total.bytes"), 400 * NUMBER("last_flood.total.packets"));
}

static struct frame carpet(uint32_t number)
{
    return UDP(ip("2001:db8:bad::1"), 53, .source_port = 1024 + number % 5000,
               .to = text("2001:db8:1:%x::1", number % 256));
}

static struct frame stray(uint32_t number)
{
    return TCP(nth_source(XL_IPV6, number), 443, .source_port = 1024 + number % 5000,
               .tcp_flags = TH_ACK, .to = VICTIM6);
}

ON_BOTH_HOOKS(flood_records, name_whatever_holds_them)
{
    static const struct {
        const char *policy;
        frames frame;
        const char *summary;
    } cases[] = {
        {"deny 2001:db8:bad::/48", carpet,
         "udp from 2001:db8:bad::1 to 2001:db8:1::/48 port 53, held by deny"},
        {"limit dns 10/s udp", carpet, "held by rule dns"},
        {"observe\nlimit dns 10/s udp", carpet, "only observed by rule dns"},
        {"limit web 1M/s tcp\nguard strays 10/s", stray,
         "tcp stray from many sources to " VICTIM6 " port 443, held by guard strays"},
        {"limit trap 10/s udp ban 1min", carpet, "held by ban"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        BEGIN(rig, "%s", cases[i].policy);
        send_for(rig, 1, 1000, cases[i].frame);
        ASSERT_CONTAINS(WORDS("flood.summary"), cases[i].summary);
        ASSERT_COUNT(NUMBER("flood.id"), i + 1);
    }
}

ON_BOTH_HOOKS(flood_records, one_that_changes_shows_what_it_is_now)
{
    BEGIN(rig, "limit ntp 0/s udp sport 123\nlimit web 1M/s tcp\nguard strays 10/s");
    send_for(rig, 4, 1000, reflected);
    send_for(rig, 2, 1000, stray);
    ASSERT_TEXT(WORDS("flood.summary"),
                "udp from many sources port 123 to " VICTIM4 ", held by rule ntp and guard strays");
    ASSERT_CONTAINS(WORDS("rates.summary"), "tcp stray");
}

static struct frame among_tiered(uint32_t number)
{
    return number % 10 ? reflected(number) : UDP(ip("192.0.2.7"), 53, .to = VICTIM4);
}

ON_BOTH_HOOKS(flood_records, tell_the_losses_of_regulars_from_those_of_strangers)
{
    BEGIN(rig, "tier paid 192.0.2.7\nlimit all 20/s udp per total");
    send_for(rig, 3, 1000, among_tiered);
    wait_ms(rig, SECOND_MS / 2);
    ASSERT_BETWEEN(NUMBER("flood.regulars.dropped"), 230, 300);
    ASSERT_BETWEEN(NUMBER("flood.strangers.dropped"), 2300, 3100);
    ASSERT_BETWEEN(NUMBER("flood.got_in"), 40, 60);
    ASSERT_CONTAINS(status(rig), "\"outgrown\": true");

    BEGIN(rig, "tier paid 192.0.2.7\nlimit ntp 0/s udp sport 123\nlimit dns 20/s udp port 53\n"
               "limit all 1M/s per total");
    send_for(rig, 3, 1000, among_tiered);
    ASSERT_COUNT(NUMBER("flood.regulars.dropped"), 0);
    ASSERT_BETWEEN(NUMBER("flood.regulars.over_own_limit"), 230, 300);
    ASSERT_CONTAINS(status(rig), "\"outgrown\": false");
}

static struct frame with_tiered_queries(uint32_t number)
{
    static const char query[] = "id\0\0\0\1\0\0\0\0\0\0\3org\0\0\1\0\1";

    return number % 20 ? reflected(number)
                       : UDP(ip("192.0.2.7"), 53, .to = VICTIM4, .payload = query,
                             .payload_size = sizeof(query) - 1);
}

ON_BOTH_HOOKS(flood_records, a_truncated_reply_is_no_loss)
{
    BEGIN(rig, "tier paid 192.0.2.7\nlimit all 20/s udp per total");
    send_for(rig, 3, 1000, with_tiered_queries);
    ASSERT_BETWEEN(NUMBER("flood.regulars.dropped"), 80, 150);

    BEGIN(rig, "tier paid 192.0.2.7\nlimit all 20/s udp per total truncate");
    send_for(rig, 3, 1000, with_tiered_queries);
    ASSERT_COUNT(NUMBER("flood.regulars.dropped"), 0);
}

static struct frame with_second_vector(uint32_t number)
{
    return number % 5 ? UDP(nth_source(XL_IPV4, number), 9, .to = VICTIM4) : reflected(number);
}

ON_BOTH_HOOKS(flood_records, one_that_gets_past_its_rules_has_outgrown_them)
{
    BEGIN(rig, "limit ntp 0/s udp sport 123");
    send_for(rig, 3, 1000, reflected);
    ASSERT_CONTAINS(status(rig), "\"outgrown\": false");
    send_for(rig, 2, 5000, with_second_vector);
    ASSERT_CONTAINS(status(rig), "\"outgrown\": true");
}

Test(flood_records, the_oldest_make_room)
{
    struct rig rig;

    rig_open(&rig, PROGRAM_XDP, (struct rig_options){0});
    apply(&rig, "limit ntp 0/s udp sport 123");
    for (unsigned flood = 0; flood < XL_FLOODS + 2; flood++, wait_ms(&rig, MINUTE_MS))
        send_many(&rig, 2 * XL_FLOOD_RATE, reflected(0));

    AUTO_FREE struct floods *floods = floods_read(rig.limiter);

    ASSERT_COUNT(floods_first_id(floods), 3);
    ASSERT_COUNT(flood_with_id(floods, 2).id, 0);
    ASSERT_COUNT(flood_with_id(floods, XL_FLOODS + 2).record.seconds, 1);
    rig_close(&rig);
}
