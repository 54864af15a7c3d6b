/* Truncated replies to refused DNS queries, and their bounds. */
#include "harness/forged.h"
#include "harness/sent_back.h"

#define CLOSED "limit dns 0/s udp truncate\n"

/* An id, flags, and the counts of questions, answers, authorities and additional records. */
#define HEADER(flags, additionals) "\x12\x34" flags "\0\1\0\0\0\0\0" additionals
#define QUESTION                   "\3wWw\7example\3org\0\0\1\0\1"
#define QUERY                      HEADER("\0\0", "\0") QUESTION
#define REPLY                      HEADER("\x86\0", "\0") QUESTION
#define OPT(size, flags, options)  "\0\0\x29" size "\0\0" flags options
#define COOKIE                     "\0\x0c\0\x0a\0\x08zyxwvuts"
#define SIGNATURE                  "\3key\0\0\xfa\0\xff\0\0\0\0\0\0"

#define LABEL_61 "=lmnopqrstuvwxyzlmnopqrstuvwxyzlmnopqrstuvwxyzlmnopqrstuvwxyz0"
#define LABEL_63 "?lmnopqrstuvwxyzlmnopqrstuvwxyzlmnopqrstuvwxyzlmnopqrstuvwxyz012"

#define BYTES(text) text, sizeof(text) - 1
#define ASK(source, text, ...)                                                                     \
    UDP(source, 53, .payload = (text), .payload_size = sizeof(text) - 1, __VA_ARGS__)

enum {
    SHARE = 100,
    SHARE_MS = 1024,
};

static void expect_reply(struct rig *rig, struct frame query, const char *message, size_t size)
{
    cr_assert(send_frame(rig, query) == TRUNCATED, "%s sent no reply", rig->hook);

    const uint8_t *udp = assert_returned(rig, query, 8 + size);

    ASSERT_COUNT(udp[4] << 8 | udp[5], 8 + size);
    cr_assert(udp[6] || udp[7]);
    cr_assert_arr_eq(udp + 8, message, size);
}

static void replies_are_valid(struct rig *rig, struct prefix source)
{
    expect_reply(rig, ASK(source, QUERY), BYTES(REPLY));
    expect_reply(rig, ASK(source, QUERY, .tags = 2, .padding = 9), BYTES(REPLY));
    expect_reply(rig, ASK(source, QUERY, .pppoe = true, .size = 1001), BYTES(REPLY));
    expect_reply(rig, ASK(source, QUERY, .options = 3, .hop_limit = 1), BYTES(REPLY));
    expect_reply(rig, ASK(source, HEADER("\x07\xff", "\0") "\0\0\2\0\1"),
                 BYTES(HEADER("\x87\x10", "\0") "\0\0\2\0\1"));
    expect_reply(rig, ASK(source, HEADER("\0\0", "\1") QUESTION SIGNATURE), BYTES(REPLY));
    expect_reply(rig, ASK(source, HEADER("\0\0", "\1") QUESTION OPT("\x10\0", "\xff\xff", COOKIE)),
                 BYTES(HEADER("\x86\0", "\1") QUESTION OPT("\x04\xd0", "\x80\0", "\0\0")));
    expect_reply(rig,
                 ASK(source, HEADER("\0\0", "\2") QUESTION OPT("\2\0", "\0\0", "\0\0") SIGNATURE),
                 BYTES(HEADER("\x86\0", "\1") QUESTION OPT("\x04\xd0", "\0\0", "\0\0")));
#define LONGEST LABEL_63 LABEL_63 LABEL_63 LABEL_61 "\0\0\1\0\1" OPT("\x04\xd0", "\0\0", "\0\0")
    expect_reply(rig, ASK(source, HEADER("\0\0", "\1") LONGEST),
                 BYTES(HEADER("\x86\0", "\1") LONGEST));
}

/* UDP reads 0 as no checksum. Adding a checksum to the source port brings it to that. */
static void a_checksum_is_never_0(struct rig *rig, struct prefix source)
{
    const struct frame query = ASK(source, QUERY, .source_port = 1);

    EXPECT(rig, "T", query);

    const uint8_t *udp = assert_returned(rig, query, 8 + sizeof(REPLY) - 1);

    expect_reply(rig, ASK(source, QUERY, .source_port = ones_sum(udp + 6, 2, 1)), BYTES(REPLY));
    ASSERT_COUNT(udp[6] << 8 | udp[7], 0xffff);
}

static void only_queries_are_answered(struct rig *rig, struct prefix source)
{
    EXPECT(rig, "l", ASK(source, REPLY));
    EXPECT(rig, "l", ASK(source, HEADER("\x80\0", "\0") QUESTION));
    EXPECT(rig, "l", ASK(source, HEADER("\x20\0", "\0") QUESTION));
    EXPECT(rig, "l", ASK(source, "id\0\0\0\0\0\0\0\0\0\0" QUESTION));
    EXPECT(rig, "l", ASK(source, "id\0\0\0\2\0\0\0\0\0\0" QUESTION QUESTION));
    EXPECT(rig, "l", ASK(source, "id\0\0\0\1\0\1\0\0\0\0" QUESTION));
    EXPECT(rig, "l", ASK(source, HEADER("\0\0", "\1") QUESTION));
    EXPECT(rig, "l", ASK(source, HEADER("\0\0", "\0") "\xc0\x0c\0\1\0\1", .size = 400));
    EXPECT(rig, "l",
           ASK(source, HEADER("\0\0", "\0") LABEL_63 LABEL_63 LABEL_63 LABEL_63, .size = 400));
    for (size_t size = 0; size < sizeof(QUERY) - 1; size++)
        EXPECT(rig, "l", UDP(source, 53, .payload = QUERY, .payload_size = size, .padding = 40));
    EXPECT(rig, "l", ASK(source, QUERY, .missing = 1));
    EXPECT(rig, "l", UDP(source, 53, .size = 100));
    EXPECT(rig, "l", ASK(source, "\x9c\x40\0\x35\0\x29\0\0" QUERY, .fragment = FIRST_FRAGMENT));
    EXPECT(rig, "l", ASK(source, QUERY, .broadcast = true));
    EXPECT(rig, "l", ASK(source, QUERY, .to = source.family == XL_IPV4 ? "224.0.0.1" : "ff02::1"));
    EXPECT(rig, "l", ASK(source, QUERY, .to_address = source));
}

static void only_its_own_refusals_are_answered(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit dns 2/s port 53 truncate\nlimit long 0/s length 500-");
    EXPECT(rig, "l", ASK(source, QUERY, .size = 500));
    EXPECT(rig, "++TT", ASK(source, QUERY));
    EXPECT(rig, "l", TCP(source, 53, .payload = QUERY, .payload_size = sizeof(QUERY) - 1));
    ban(rig, source, SECOND_MS);
    EXPECT(rig, "b", ASK(source, QUERY));
    BEGIN(rig, "observe\n" CLOSED);
    EXPECT(rig, "o", ASK(source, QUERY));
}

/* A source passes for one that was seen once in 4096 times. */
static void a_newcomer_is_answered(struct rig *rig)
{
    unsigned answered = 0;

    BEGIN(rig, "limit dns 9/s udp\nlimit all 1M/s udp port 53 per total truncate\n"
               "guard newcomers 1/s");
    exhaust_guard(rig);
    for (unsigned i = 0; i < 20; i++) {
        struct frame query = ASK(new_source(), QUERY);

        query.port += i % 2;
        answered += (send_frame(rig, query) == TRUNCATED) * (i % 2 ? 100 : 1);
    }
    ASSERT_BETWEEN(answered, 8, 10);
}

static void a_reply_opens_no_flow(struct rig *rig, struct prefix source)
{
    const struct frame query = ASK(source, QUERY);

    BEGIN(rig, CLOSED);
    send_out(rig, reversed(ASK(source, REPLY, .is_forwarded = true)));
    EXPECT(rig, "T", query);
    send_out(rig, reversed(ASK(source, QUERY, .is_forwarded = true)));
    EXPECT(rig, "+", query);
}

ON_BOTH_HOOKS(truncate, replies)
{
    BEGIN(rig, CLOSED);
    for_each_family(rig, replies_are_valid);
    for_each_family(rig, a_checksum_is_never_0);
    for_each_family(rig, only_queries_are_answered);
    for_each_family(rig, only_its_own_refusals_are_answered);
    for_each_family(rig, a_reply_opens_no_flow);
    a_newcomer_is_answered(rig);
}

ON_BOTH_HOOKS(truncate, with_no_ethernet_header, .no_ethernet = true)
{
    BEGIN(rig, CLOSED);
    for_each_family(rig, replies_are_valid);
}

/* Asks `count` times, for each of `names` names in turn. Returns how many are answered. */
static unsigned replies_among(struct rig *rig, struct prefix source, unsigned count, unsigned names)
{
    char query[] = HEADER("\0\0", "\0") "\00500000\0\0\1\0\1";
    unsigned replies = 0;

    for (unsigned i = 0; i < count; i++) {
        snprintf(query + 13, 6, "%05u", i % names % 100000);
        query[0] = (char)i;
        replies += send_frame(rig, ASK(source, query, .source_port = 1024 + i)) == TRUNCATED;
    }
    return replies;
}

/* Another host in its /24 or /48, or the like in the next one. */
static struct prefix near(struct prefix source, bool is_within)
{
    source.address.high += 1ULL << ((source.family == XL_IPV4 ? 40 : 16) - is_within);
    return source;
}

static void a_prefix_gets_few(struct rig *rig, struct prefix source)
{
    BEGIN(rig, CLOSED "guard challenges off");
    ASSERT_COUNT(replies_among(rig, source, 2000, 500), 3LL * SHARE);
    ASSERT_COUNT(replies_among(rig, near(source, true), 100, 50), 0);

    /* Either may share its place. */
    cr_assert(replies_among(rig, near(source, false), 1, 1) ||
              replies_among(rig, near(near(source, false), false), 1, 1));
    wait_ms(rig, SHARE_MS);
    ASSERT_COUNT(replies_among(rig, source, SHARE, 1), SHARE);
}

static void the_resolver_that_is_named_gets_through(struct rig *rig, struct prefix source)
{
    BEGIN(rig, CLOSED);
    ASSERT_COUNT(replies_among(rig, source, 1000, 1), SHARE + 3);
    EXPECT(rig, "TTTl", ASK(source, QUERY));

    /* A pool of names, once each has been asked too often. */
    BEGIN(rig, CLOSED);
    wait_ms(rig, 16ULL * SHARE_MS - rig->now_ms % (16ULL * SHARE_MS));
    replies_among(rig, source, 2000, 300);
    wait_ms(rig, SHARE_MS);
    ASSERT_BETWEEN(replies_among(rig, source, 2000, 300), SHARE, 3LL * SHARE / 2);
    EXPECT(rig, "T", ASK(source, QUERY));

    /* Random names. A retry has another port, id and case. */
    BEGIN(rig, CLOSED);
    ASSERT_BETWEEN(replies_among(rig, source, 1000, 1000), 2LL * SHARE, 2LL * SHARE + 3);
    send_frame(rig, ASK(source, QUERY));
    EXPECT(rig, "T",
           ASK(source, "id\0\0\0\1\0\0\0\0\0\0\3WwW\7exAMPLE\3org\0\0\1\0\1", .source_port = 999));
}

ON_BOTH_HOOKS(truncate, bounds)
{
    unsigned replies = 0;

    for_each_family(rig, a_prefix_gets_few);
    for_each_family(rig, the_resolver_that_is_named_gets_through);

    BEGIN(rig, CLOSED "guard challenges 50/s");
    for (unsigned i = 0; i < 200; i++)
        replies += replies_among(rig, nth_source(XL_IPV4, i << 8), 1, 1);
    ASSERT_COUNT(replies, 50);
}
