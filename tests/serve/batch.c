/* /check-batch, which the nginx module asks. */
#include "client.h"

#define LINE "address=" CLIENT4 "\n"

LAB_SUITE(batch);

static const char *post_batch(const char *body)
{
    AUTO_CLOSE const int fd = dial();

    MUST(send_text(fd, text("POST /check-batch HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s",
                            strlen(body), body)));
    return read_reply(fd);
}

static const char *answers_to(const char *body)
{
    const char *reply = post_batch(body);

    ASSERT_COUNT(status_of(reply), 200);
    return strstr(reply, "\r\n\r\n") + 4;
}

Test(batch, each_line_has_its_answer_in_order)
{
    const struct process serve = start_serve();

    ASSERT_TEXT(answers_to(LINE), "503\t0\n");
    apply("limit shut 0/s requests route admin\nlimit api 1/h requests route api\n");
    ASSERT_TEXT(answers_to(""), "");
    ASSERT_TEXT(answers_to(LINE "address=nobody\n\n&&=&address\n"
                                "later=1&route=%41dmin&" LINE "route=api&" LINE),
                "200\t0\n400\t0\n400\t0\n400\t0\n"
                "403\t0\tRateLimit-Limit: 0\tRateLimit-Remaining: 0\tRateLimit-Reset: 0\t"
                "RateLimit-Policy: \"shut\";q=0;w=1\tRateLimit: \"shut\";r=0;t=0\n"
                "200\t0\tRateLimit-Limit: 1\tRateLimit-Remaining: 0\tRateLimit-Reset: 3600\t"
                "RateLimit-Policy: \"api\";q=1;w=3600\tRateLimit: \"api\";r=0;t=3600\n");
    ASSERT_COUNT(metric("xdplimit_bad_checks_total"), 3);
    stop(serve);
}

Test(batch, a_rule_is_charged_under_the_first_of_a_requests_routes_that_it_takes)
{
    apply("limit all 9/h requests\nlimit pair 9/h requests route a,c\n"
          "limit rest 9/h requests not route a\n");

    const struct process serve = start_serve();

    ASSERT_CONTAINS(answers_to("route=a&" LINE), "\"all\";r=8;t=3600, \"pair\";r=8;t=3600\n");
    ASSERT_CONTAINS(answers_to("route=b&after=a&" LINE), "RateLimit: \"rest\";r=8;t=3600\n");
    ASSERT_TEXT(answers_to("route=c&after=b&after=a&" LINE), "200\t0\n");
    stop(serve);
}

Test(batch, a_queue_gives_the_delay_to_the_caller)
{
    apply("limit api 1/4s requests leaky queue 1\n");

    const struct process serve = start_serve();
    const char *first = answers_to(LINE LINE LINE), *second = strchr(first, '\n') + 1;

    cr_assert(strncmp(first, "200\t0\t", strlen("200\t0\t")) == 0, "%s", first);
    ASSERT_BETWEEN(strtol(second + strlen("200\t"), NULL, 10), 1, 4000);
    ASSERT_CONTAINS(second, "\n429\t0\t");
    stop(serve);
}

Test(batch, a_cut_or_oversized_one_charges_nothing)
{
    apply("limit api 256/h requests\n");

    const struct process serve = start_serve();

    ASSERT_COUNT(status_of(post_batch(LINE "address=" CLIENT4)), 400);
    ASSERT_COUNT(status_of(post_batch(repeated(LINE, 257))), 400);
    ASSERT_COUNT(status_of(get("/check-batch", "")), 405);
    ASSERT_LACKS(answers_to(repeated(LINE, 256)), "429\t");
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 429);
    stop(serve);
}
