/* `suggest --policy`, and what real traffic gets under its policy. */
#include "e2e/harness.h"
#include "lab/stage.h"

LAB_SUITE(first_policy);

static const char *suggest_and_apply(const char *environment)
{
    return run("%s xdplimit suggest --policy | tee " POLICY_FILE "; xdplimit apply " POLICY_FILE
               " >&2",
               environment);
}

Test(first_policy, fits_what_listens)
{
    tcp_listen(ON_SERVER("::", 2222));
    tcp_listen(ON_SERVER(SERVER4, 443));
    tcp_listen(ON_SERVER("0.0.0.0", 5432));
    tcp_listen(ON_SERVER("127.0.0.1", 6379));
    tcp_listen(ON_SERVER("::1", 6380));
    close(udp_open(ON_SERVER(SERVER4, 123)));

    const int dns = udp_open(ON_SERVER(SERVER4, 53));
    const char *policy = suggest_and_apply("SSH_CONNECTION='" OTHER4 " 50000 " SERVER4 " 2222'");

    ASSERT_CONTAINS(policy, "\ninterface wan\n");
    ASSERT_CONTAINS(policy, "\nallow " OTHER4 " tcp port 2222\n");
    ASSERT_CONTAINS(policy, "\nlimit ssh 60/min connections tcp port 2222 bucket ban 15min\n");
    ASSERT_CONTAINS(policy, "\nlimit web 50/s connections tcp port 443 bucket burst 400\n");
    ASSERT_CONTAINS(policy, "\nlimit tcp-data 200k/s tcp port 443,2222,5432 bucket\n");
    ASSERT_CONTAINS(policy, " udp sport 17,19,69,111,123,");
    ASSERT_LACKS(policy, "637");
    ASSERT_LACKS(policy, "6380");
    close(dns);
    ASSERT_COUNT(DATAGRAMS(500, .port = 53), 500);
    ASSERT_BETWEEN(DATAGRAMS(500, .port = 9000), 100, 250);
    assert_replies_reach(ON_SERVER(SERVER4, 0), CLIENT4);
}

Test(first_policy, tells_clients_from_services_and_limits_networks)
{
    tcp_listen(ON_SERVER("::", 53));
    tcp_listen(ON_SERVER("::", 80));
    udp_open(ON_SERVER("::", 53));
    udp_open(ON_SERVER("::", 51820));
    udp_open(ON_SERVER("0.0.0.0", 45678));

    const char *policy = suggest_and_apply("");

    ASSERT_CONTAINS(policy, "any that is a service: 45678\n");
    ASSERT_CONTAINS(policy, "\nlimit udp 100k/s udp port 51820 bucket\n");
    ASSERT_CONTAINS(policy, "\nlimit web-net 500/s connections tcp port 80 per /24,/48 bucket ");
    ASSERT_CONTAINS(policy, "\nlimit web-open 1000 open tcp port 80\n"
                            "limit dns-open 100 open tcp port 53\n");
    ASSERT_CONTAINS(policy, "\nlimit dns-net 10k/s udp port 53 per /24,/48 bucket truncate\n");
    ASSERT_CONTAINS(policy, "\nlimit dns-all 100k/s udp port 53 per total bucket truncate\n");
}

Test(first_policy, covers_what_nat_publishes)
{
    lab_add_host(HOST_SERVER);
    run("ip -n peer route add " INNER4 " via " SERVER4);
    run("for name in iptables iptables-save; do ln -s /usr/sbin/xtables-nft-multi /run/bin/$name; "
        "done");
    run("iptables -t nat -A PREROUTING ! -i inside -p tcp --dport 8080 -j DNAT --to " INNER4 ":80\n"
        "iptables -t nat -A PREROUTING -p udp -m multiport --dports 7000:7010,7777 -j DNAT "
        "--to " INNER4 "\n"
        "iptables -A INPUT -p tcp --dport 1111 -j ACCEPT\n"
        "nft 'add table ip own; add chain ip own in { type nat hook prerouting priority -100; }\n"
        "add set ip own ports { type inet_service; elements = { 9001, 9002 }; }\n"
        "add rule ip own in tcp dport @ports dnat to " INNER4 "\n"
        "add rule ip own in meta l4proto udp th dport { 9100-9101 } redirect to 53\n"
        "add rule ip own in dnat to tcp dport map { 9200 : " INNER4 " }\n"
        "add rule ip own in tcp dport 2222 accept'");

    const char *policy = suggest_and_apply("");

    ASSERT_CONTAINS(policy, "\nlimit tcp 50/s connections tcp port 8080,9001-9002,9200 bucket");
    ASSERT_CONTAINS(policy, "\nlimit udp 100k/s udp port 7000-7010,7777,9100-9101 bucket\n");

    /* Its guest's own traffic is left alone. */
    const int receiver = udp_open(ON_INNER(INNER4, 5000));

    ASSERT_COUNT(count_delivered(udp_connect(ON_PEER(CLIENT4, 0), ON_INNER(INNER4, 5000)), receiver,
                                 500, 32),
                 500);
}

Test(first_policy, suits_the_peaks_seen)
{
    static const struct attack resolver = {
        .vectors = {{1, .copies_calm = true, .kind = MIX_DNS, .sources = 1}}};
    struct stage stage;

    run("xdplimit attach wan");
    stage_open(&stage, sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST)), HOST_SERVER,
               "wan");
    stage.calm_rate = 500;
    stage.flood_rate = 2000;
    stage.attacker.attack = &resolver;
    stage_run(&stage, 3);
    ASSERT_CONTAINS(stage_run_during(&stage, "xdplimit suggest --policy | tee " POLICY_FILE),
                    " a second.\nlimit dns ");
    run("xdplimit apply " POLICY_FILE);

    const struct stage_count count = stage_run(&stage, 2);

    ASSERT_COUNT(count.flood.got_in + count.calm.got_in, count.flood.sent + count.calm.sent);
}
