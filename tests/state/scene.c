#include "scene.h"

#define DENIED    "203.0.113.66"
#define BY_HAND   "203.0.113.67"
#define TRAPPED   "203.0.113.68"
#define STRUCK    "203.0.113.69"
#define WITH_KEY  FROM_CLIENT "X-Api-Key: key-of-acme-0001\r\n"
#define BANNED_V6 "2001:db8:c002:1::1"

enum {
    /* Each rule up to LAST_BUDGET_PORT leaves room for LEFT more datagrams. */
    SPENT = 4,
    LEFT = 6,
    LAST_BUDGET_PORT = 6,
    TOTAL_PORT,
    LARGE_PORT,
    STRIKES_PORT,
    TRAP_PORT,
    FREE_PORT,
};

void scene_write(void)
{
    write_file("/run/denied.txt", DENIED "\n");
    write_file("/run/keys.txt", "key-of-acme-0001,Acme\n");
    write_file(POLICY_FILE, "deny file denied.txt\n"
                            "tier paid keys keys.txt\n"
                            "limit flood 100/day udp port 9000 from " FLOODER "\n"
                            "limit sliding 10/day udp port 1\n"
                            "limit fixed 10/31d udp port 2 fixed\n"
                            "limit anchored 10/day udp port 3 anchored\n"
                            "limit bucket 10/day udp port 4 bucket\n"
                            "limit wide 10/day udp port 5 per /24,/48\n"
                            "limit bytes 1000B/31d udp port 6 anchored\n"
                            "limit total 10/day udp port 7 per total\n"
                            "limit large 100/day udp port 8\n"
                            "limit strikes 1/day udp port 9 ban 1h all after 5\n"
                            "limit trap 0/day udp port 10 ban 1h all\n"
                            "limit api 10/day requests per key route keyed\n"
                            "limit drip 1/day requests route drip leaky queue 0\n");
}

/* Of 100 IP bytes each. */
static unsigned datagrams(unsigned count, const char *from, uint16_t port)
{
    return DATAGRAMS(count, .from = from, .port = port, .size = is_ipv6(from) ? 52 : 72);
}

static unsigned requests(unsigned count, const char *target, const char *headers)
{
    unsigned admitted = 0;

    while (count--)
        admitted += status_of(get(target, headers)) == 200;
    return admitted;
}

static void assert_budgets_admit(unsigned sent, unsigned admitted)
{
    for (unsigned port = 1; port <= LAST_BUDGET_PORT; port++)
        ASSERT_TEXT(text("port %u: %u and %u", port, datagrams(sent, CLIENT4, port),
                         datagrams(sent, CLIENT6, port)),
                    text("port %u: %u and %u", port, admitted, admitted));
    ASSERT_COUNT(datagrams(sent, CLIENT4, TOTAL_PORT), admitted);
    ASSERT_COUNT(datagrams(10 * sent, CLIENT4, LARGE_PORT), 10LL * admitted);
    ASSERT_COUNT(requests(sent, "/check/keyed", FROM_CLIENT), admitted);
    ASSERT_COUNT(requests(sent, "/check/keyed", WITH_KEY), admitted);
}

void scene_spend(const char *program)
{
    const struct process serve =
        start_server(text("exec %s serve --state-dir /run/state", program), SERVE_PORT);

    assert_budgets_admit(SPENT, SPENT);
    ASSERT_COUNT(requests(2, "/check/drip", FROM_CLIENT), 1);
    ASSERT_COUNT(datagrams(4, STRUCK, STRIKES_PORT), 1);
    ASSERT_COUNT(datagrams(1, TRAPPED, TRAP_PORT) + datagrams(1, BANNED_V6, TRAP_PORT), 0);
    run("%1$s ban " BY_HAND " 1h --reason 'bad logins'; %1$s ban 2001:db8:c003::/48 forever",
        program);
    stop(serve);
}

const char *scene_reports(const char *program)
{
    return run("%1$s show | grep -v ^sources; %1$s bans --json | jq 'del(.bans[].seconds_left) |"
               " .bans[] | [.source, .rule, .all, .since, .reason]';"
               "%1$s stats --json | jq -c '.rules[] | select(.name != \"flood\") |"
               " [.name, .passed, .dropped]';"
               "%1$s explain " CLIENT6
               " --json | jq -c '.rules[] | [.name, .passed, .dropped // 0]';"
               "%1$s events --json | jq -c '.events[] | select(.kind == \"ban\" or .rule == "
               "\"strikes\") | [.utc_ms, .text]'",
               program);
}

void assert_scene_kept(void)
{
    static const char *const shut_out[] = {DENIED, BY_HAND, TRAPPED, BANNED_V6, "2001:db8:c003::9"};
    const struct process serve = start_serve();

    assert_budgets_admit(SPENT + LEFT, LEFT);
    ASSERT_COUNT(requests(1, "/check/drip", FROM_CLIENT), 0);
    for (size_t i = 0; i < ARRAY_SIZE(shut_out); i++)
        cr_assert(!datagrams(1, shut_out[i], FREE_PORT), "%s got in", shut_out[i]);
    /* Three strikes were made, and the fifth bans. */
    ASSERT_COUNT(datagrams(1, STRUCK, STRIKES_PORT), 0);
    ASSERT_COUNT(datagrams(1, STRUCK, FREE_PORT), 1);
    ASSERT_COUNT(datagrams(1, STRUCK, STRIKES_PORT), 0);
    ASSERT_COUNT(datagrams(1, STRUCK, FREE_PORT), 0);
    stop(serve);
}

void assert_holds_flood_during(const char *command)
{
    flood_start();
    flood_await(1000);
    run("%s", command);
    flood_await(1000);

    const struct flood_totals totals = flood_stop();

    ASSERT_COUNT(totals.flooder_delivered, FLOOD_LIMIT);
    ASSERT_COUNT(totals.bystander_delivered, totals.bystander_sent);
    ASSERT_COUNT(counter("rules.flood.passed.packets"), FLOOD_LIMIT);
    ASSERT_COUNT(counter("rules.flood.dropped.packets"), totals.flooder_sent - FLOOD_LIMIT);
}
