/* Redis URLs, and the messages that servers exchange. */
#include "cluster/message.h"
#include "cluster/nodes.h"
#include "cluster/url.h"
#include "e2e/harness.h"
#include "model/random.h"

static const char *or_dash(const char *part)
{
    return part ? part : "-";
}

Test(formats, urls_are_read)
{
    static const char *const cases[][2] = {
        {"redis://cache", "cache - - - 6379 0"},
        {"REDIS://cache:7000/", "cache - - - 7000 0"},
        {"rediss://:pass@tls", "tls - - pass 6379 0"},
        {"VALKEYS://tls:6380/1", "tls - - - 6380 1"},
        {"valkey://192.0.2.1/12", "192.0.2.1 - - - 6379 12"},
        {"redis://[2001:db8::1]:7000/2", "2001:db8::1 - - - 7000 2"},
        {"redis://:p%40s+s:%25@cache", "cache - - p@s+s:% 6379 0"},
        {"redis://pass@cache?db=4", "cache - - pass 6379 4"},
        {"redis://m%65:pass@cache", "cache - me pass 6379 0"},
        {"unix:///run/my%20redis.sock?db=3", "- /run/my redis.sock - - 0 3"},
        {"redis+unix://me:pass@/run/r.sock", "- /run/r.sock me pass 0 0"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(redis_url_free) struct redis_url url = {0};

        cr_assert(redis_url_parse(cases[i][0], &url) == RESULT_OK, "%s", cases[i][0]);
        ASSERT_TEXT(text("%s %s %s %s %u %u", or_dash(url.host), or_dash(url.path),
                         or_dash(url.user), or_dash(url.password), url.port, url.database),
                    cases[i][1]);
        ASSERT_COUNT(url.has_tls, !!strstr(cases[i][0], "tls"));
    }
}

Test(formats, bad_urls_are_refused_unquoted)
{
    const char *const cases[][2] = {
        {"", "malformed"},
        {"secret", "malformed"},
        {"secret:6379", "unknown scheme"},
        {text("rediss://:secret@%0300d", 0), "too long"},
        {"redis://:secret@", "no host"},
        {"redis://:secret", "malformed"},
        {"redis://:secret#@cache", "malformed"},
        {"redis://:secret%00@cache", "%00"},
        {"redis://me:12/secret@cache", "not a number"},
        {"redis://cache:0", "port 0"},
        {"redis://cache:65536", "malformed"},
        {"redis://cache/99999999999", "not a number"},
        {"redis://cache?password=secret", "other than db"},
        {"unix://secret/redis.sock", "absolute path"},
        {text("unix:///%0200d", 0), "too long"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(redis_url_free) struct redis_url url = {0};

        cr_assert(redis_url_parse(cases[i][0], &url) == RESULT_BAD_INPUT, "%s", cases[i][0]);
        ASSERT_CONTAINS(error_message(), cases[i][1]);
        ASSERT_LACKS(error_message(), "secret");
    }
}

Test(formats, redirections_are_read)
{
    const char *const cases[][2] = {
        {"MOVED 3999 192.0.2.1:6381", "192.0.2.1 6381"},
        {"MOVED 3999 2001:db8::1:6381", "2001:db8::1 6381"},
        {"MOVED 1 node-2.cache.test:7000", "node-2.cache.test 7000"},
        {"MOVED 3999 :6380", "asked 6380"},
        {"MOVED 3999 ?:6380", "-"},
        {"MOVED 3999 host:0", "-"},
        {"MOVED 3999 host:65536", "-"},
        {"MOVED 3999 host", "-"},
        {"MOVED ", "-"},
        {text("MOVED 1 %0300d:1", 0), "-"},
        {"ASK 3999 host:1", "-"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct node node;

        ASSERT_TEXT(node_from_redirection(cases[i][0], &(struct node){"asked", 1}, &node)
                        ? text("%s %u", node.host, node.port)
                        : "-",
                    cases[i][1]);
    }
}

static struct spent random_item(struct random *random)
{
    static const uint8_t lengths[][3] = {{32, 64, 128}, {20, 45, 128}, {0, 128, 128}};
    const uint64_t rule = random_between(random, 0, 2), kind = random_between(random, 0, 2);
    const struct xl_address address = {random_next(random), random_next(random)};
    const uint8_t length = lengths[rule][kind];

    return (struct spent){~rule,
                          rule << 40,
                          {xl_masked(address, xl_netmask(length)), kind, .length = length},
                          (uint32_t)random_next(random)};
}

static bool is_same(const struct spent *a, const struct spent *b)
{
    return a->fingerprint == b->fingerprint && a->limit == b->limit && a->amount == b->amount &&
           a->subject.kind == b->subject.kind && a->subject.length == b->subject.length &&
           !address_compare(a->subject.address, b->subject.address);
}

Test(formats, messages_come_back_whole_and_damaged_ones_stay_in_bounds)
{
    static struct spent sent[MESSAGE_MOST_ITEMS], heard[MESSAGE_MOST_ITEMS];
    struct random random = {1};

    for (int trial = 0; trial < 100; trial++) {
        const size_t count =
            trial ? random_magnitude(&random, 1, MESSAGE_MOST_ITEMS) : MESSAGE_MOST_ITEMS;
        AUTO_FREE char *bytes = NULL;
        size_t size = 0, same = 0;
        FILE *out = open_memstream(&bytes, &size);

        for (size_t i = 0; i < count; i++)
            sent[i] = random_item(&random);
        message_write(sent, count, out);
        fclose(out);
        ASSERT_COUNT(message_read(bytes, size, heard), count);
        for (size_t i = 0; i < count; i++)
            same += is_same(&sent[i], &heard[i]);
        ASSERT_COUNT(same, count);
        ASSERT_COUNT(message_read(bytes, size - 1, heard), 0);
        for (int damage = 0; damage < 10; damage++) {
            bytes[random_magnitude(&random, 1, size) - 1] = (char)random_next(&random);
            ASSERT_BETWEEN(message_read(bytes, size, heard), 0, MESSAGE_MOST_ITEMS);
        }
    }
}
