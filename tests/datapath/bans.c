/* Bans by rule and by hand. */
#include "harness/rig.h"
#include "kernel/state/hand_bans.h"

#define SSH "limit ssh 2/min connections port 22 unverified "

static void a_ban_covers_what_its_rule_matches(struct rig *rig, struct prefix source)
{
    BEGIN(rig, SSH "ban 1h");
    EXPECT(rig, "++lbb", SYN(source, 22));
    ASSERT_TEXT(refuser(rig), "ssh");
    EXPECT(rig, "+", TCP(source, 22));
    EXPECT(rig, "+", SYN(source, 80));
    EXPECT(rig, "+", SYN(nth_source(source.family, 1), 22));
    ASSERT_COUNT(ban_count(rig), 1);

    /* Knocking meanwhile neither extends the ban nor spends the budget. */
    wait_ms(rig, HOUR_MS - 1);
    EXPECT(rig, "bbb", SYN(source, 22));
    wait_ms(rig, 1);
    ASSERT_COUNT(ban_count(rig), 0);
    EXPECT(rig, "++lb", SYN(source, 22));
}

static void a_ban_on_all_covers_everything(struct rig *rig, struct prefix source)
{
    BEGIN(rig, SSH "ban 10s all");
    EXPECT(rig, "+", UDP(source, 53));
    EXPECT(rig, "++lb", SYN(source, 22));
    EXPECT(rig, "b", TCP(source, 22));
    EXPECT(rig, "b", UDP(source, 53));
    EXPECT(rig, "b", PING(source));

    /* The budget is still spent when so short a ban ends. */
    wait_ms(rig, 10 * SECOND_MS);
    EXPECT(rig, "+", UDP(source, 53));
    EXPECT(rig, "lb", SYN(source, 22));
}

static void after_counts_the_refusals_of_one_period(struct rig *rig, struct prefix source)
{
    BEGIN(rig, SSH "ban 5s after 3\nlimit trap 0/s port 23 ban 1h after 2");
    EXPECT(rig, "++ll", SYN(source, 22));
    wait_ms(rig, MINUTE_MS);
    EXPECT(rig, "++lllb", SYN(source, 22));
    wait_ms(rig, 5 * SECOND_MS);
    EXPECT(rig, "lllb", SYN(source, 22));
    EXPECT(rig, "llb", SYN(source, 23));
}

static void a_ban_falls_on_the_key(struct rig *rig)
{
    BEGIN(rig, SSH "per /24,/48 ban 1h\nlimit web 1/s port 80 ban 1h");
    EXPECT(rig, "++lb", SYN(ip("192.0.2.1"), 22));
    EXPECT(rig, "b", SYN(ip("192.0.2.255"), 22));
    EXPECT(rig, "+", SYN(ip("192.0.3.0"), 22));
    EXPECT(rig, "++lb", SYN(ip("2001:db8:1::1"), 22));
    EXPECT(rig, "b", SYN(ip("2001:db8:1:ffff::1"), 22));
    EXPECT(rig, "+lb", SYN(ip("2001:db8:1::1"), 80));
    EXPECT(rig, "b", SYN(ip("2001:db8:1::2"), 80));
    EXPECT(rig, "+", SYN(ip("2001:db8:1:1::1"), 80));
}

static void bans_outlast_changes(struct rig *rig, struct prefix source)
{
    BEGIN(rig, SSH "ban 1h");
    EXPECT(rig, "++lb", SYN(source, 22));
    apply(rig, "limit first 9/s udp\nlimit ssh 50/s bucket connections port 22 unverified ban 1s");
    EXPECT(rig, "b", SYN(source, 22));
    apply(rig, SSH);
    EXPECT(rig, "b", SYN(source, 22));
    apply(rig, SSH "\nallow 192.0.2.0/24 2001:db8::/32");
    EXPECT(rig, "+++", SYN(source, 22));
    apply(rig, SSH);
    EXPECT(rig, "b", SYN(source, 22));

    /* With its rule gone, this ban covers nothing, and no later rule inherits it. */
    apply(rig, "limit first 9/s udp");
    ASSERT_COUNT(ban_count(rig), 0);
    apply(rig, "limit other 2/min connections port 22 unverified ban 1h all");
    EXPECT(rig, "++lb", SYN(source, 22));

    apply(rig, "# nothing");
    wait_ms(rig, HOUR_MS - 1);
    EXPECT(rig, "b", UDP(source, 53));
    ASSERT_COUNT(ban_count(rig), 1);
    wait_ms(rig, 1);
    EXPECT(rig, "+", UDP(source, 53));
}

static void unban_clears_the_budget_too(struct rig *rig, struct prefix source)
{
    const struct prefix bystander = nth_source(source.family, 1);

    BEGIN(rig, SSH "ban forever all after 2");
    EXPECT(rig, "++llb", SYN(source, 22));
    EXPECT(rig, "++l", SYN(bystander, 22));
    unban(rig, prefix_widen(source, 64));
    EXPECT(rig, "++llb", SYN(source, 22));
    EXPECT(rig, "lb", SYN(bystander, 22));
    wait_ms(rig, 1000 * DAY_MS);
    EXPECT(rig, "b", UDP(source, 53));
    unban(rig, prefix_widen(source, 0));
    EXPECT(rig, "+", UDP(source, 53));
    EXPECT(rig, "++l", SYN(bystander, 22));
    unban(rig, prefix_widen(bystander, 64));
    EXPECT(rig, "++l", SYN(bystander, 22));
}

ON_BOTH_HOOKS(bans, by_rule)
{
    for_each_family(rig, a_ban_covers_what_its_rule_matches);
    for_each_family(rig, a_ban_on_all_covers_everything);
    for_each_family(rig, after_counts_the_refusals_of_one_period);
    a_ban_falls_on_the_key(rig);
    for_each_family(rig, bans_outlast_changes);
    for_each_family(rig, unban_clears_the_budget_too);
}

static struct prefix with_bit_flipped(struct prefix address, unsigned bit)
{
    *(bit < 64 ? &address.address.high : &address.address.low) ^= 1ULL << (63 - bit % 64);
    return address;
}

static void every_length_is_exact(struct rig *rig, struct prefix source)
{
    for (unsigned length = 0; length <= source.length; length++) {
        EXPECT(rig, "+", UDP(source, 53));
        ban(rig, prefix_widen(source, length), SECOND_MS);
        EXPECT(rig, "b", UDP(source, 53));
        EXPECT(rig, "+", UDP(nth_source(!source.family, 1), 53));
        if (length < source.length)
            EXPECT(rig, "b", UDP(with_bit_flipped(source, length), 53));
        if (length)
            EXPECT(rig, "+", UDP(with_bit_flipped(source, length - 1), 53));
        wait_ms(rig, SECOND_MS);
    }
}

static void overlapping_bans_end_one_by_one(struct rig *rig, struct prefix source)
{
    const struct prefix neighbour = with_bit_flipped(source, 30);

    next_day(rig);
    ban(rig, source, MINUTE_MS);
    ban(rig, prefix_widen(source, 24), HOUR_MS);
    ban(rig, prefix_widen(source, 16), SECOND_MS);
    ban(rig, neighbour, 2 * HOUR_MS);
    wait_ms(rig, HOUR_MS - 1);
    EXPECT(rig, "b", UDP(source, 53));
    ASSERT_COUNT(hand_ban_end(rig->limiter, source, rig->now_ms), rig->now_ms + 1);
    wait_ms(rig, 1);
    EXPECT(rig, "+", UDP(source, 53));
    EXPECT(rig, "b", UDP(neighbour, 53));

    ban(rig, prefix_widen(source, 24), XL_FOREVER);
    unban(rig, neighbour);
    EXPECT(rig, "b", UDP(neighbour, 53));
    ban(rig, prefix_widen(source, 24), SECOND_MS);
    wait_ms(rig, SECOND_MS);
    EXPECT(rig, "+", UDP(neighbour, 53));
}

static void lists_come_before_bans(struct rig *rig)
{
    BEGIN(rig, "allow 192.0.2.1\ndeny 192.0.2.0/30\nlimit all 1/h");
    ban(rig, ip("192.0.2.0/24"), SECOND_MS);
    EXPECT(rig, "++", UDP(ip("192.0.2.1"), 53));
    EXPECT(rig, "d", UDP(ip("192.0.2.2"), 53));
    EXPECT(rig, "bb", UDP(ip("192.0.2.4"), 53));
    wait_ms(rig, SECOND_MS);
    EXPECT(rig, "+l", UDP(ip("192.0.2.4"), 53));
}

static void a_full_table_is_an_error_and_evicts_nothing(struct rig *rig)
{
    AUTO_FREE struct hand_ban *all = allocate(XL_MAX_HAND_BANS + 1, sizeof(*all));
    struct hand_bans last_two = {all + XL_MAX_HAND_BANS - 1, 2};

    BEGIN(rig, "# nothing");
    for (uint32_t i = 0; i <= XL_MAX_HAND_BANS; i++)
        all[i] = (struct hand_ban){nth_source(i % 2, i), {.end_ms = rig->now_ms + 1 + i}};
    ASSERT_OK(hand_bans_put(rig->limiter, &(struct hand_bans){all, XL_MAX_HAND_BANS - 1}));
    ASSERT_COUNT(hand_bans_put(rig->limiter, &last_two), RESULT_FAILED);
    ASSERT_CONTAINS(error_message(), "is full");
    for (uint32_t i = 0; i < XL_MAX_HAND_BANS - 1; i += 997)
        EXPECT(rig, "b", UDP(all[i].prefix, 53));
    EXPECT(rig, "+", UDP(last_two.items[0].prefix, 53));

    /* A ban that has ended gives up its place. */
    wait_ms(rig, 1);
    ASSERT_OK(hand_bans_put(rig->limiter, &last_two));
    EXPECT(rig, "b", UDP(last_two.items[1].prefix, 53));
    EXPECT(rig, "+", UDP(all[0].prefix, 53));
}

ON_BOTH_HOOKS(bans, by_hand)
{
    for_each_family(rig, every_length_is_exact);
    for_each_family(rig, overlapping_bans_end_one_by_one);
    lists_come_before_bans(rig);
    a_full_table_is_an_error_and_evicts_nothing(rig);
}
