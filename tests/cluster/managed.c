/* Redis as it is rented: behind TLS, in cluster mode, and failing over. */
#include <signal.h>

#include "clients.h"

#define POLICY                                                                                     \
    "limit dns 20/h udp port 53 shared\n"                                                          \
    "limit api 90/day requests shared strict\n"                                                    \
    "limit all 999/day requests per total shared strict\n"

#define TRUSTING   " --redis-ca /run/ca.crt"
#define PASSWORD   "hunter2"
#define SECOND_HUB "10.0.0.1"
#define TLS_OPTIONS                                                                                \
    "--port 0 --tls-cert-file /run/redis.crt --tls-key-file /run/redis.key --tls-ca-cert-file "    \
    "/run/ca.crt --tls-auth-clients no --tls-replication yes --tls-cluster yes"

enum {
    NODES = 4, /* the last is the first one's replica */
    FIRST_PORT = 7000,
};

static struct process nodes[NODES];

static void open_with_certificates(void)
{
    fleet_open();
    run("cd /run; export OPENSSL_CONF=/dev/null\n"
        "new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-keyout $1.key -out $1.crt -subj /CN=$1 -addext \"$2\" $3 2>&1; }\n"
        "new ca basicConstraints=CA:true && new other basicConstraints=CA:true &&\n"
        "new redis subjectAltName=DNS:redis.test,IP:10.0.1.1 '-CA ca.crt -CAkey ca.key'");
}

TestSuite(managed, .init = open_with_certificates);

static const char *tell(int node, const char *command)
{
    return attempt("redis-cli -s /run/node%d.sock %s", node, command).out;
}

static void node_start(int node, const char *options)
{
    nodes[node] = process_start(
        text("exec redis-server --unixsocket /run/node%1$d.sock --dbfilename %1$d.rdb --dir /run "
             "--protected-mode no --save '' --repl-diskless-sync-delay 0 --logfile %1$d.log %2$s",
             node, options),
        false);
    AWAIT(strstr(tell(node, "ping"), "PONG"));
}

static void node_kill(int node)
{
    MUST(kill(nodes[node].pid, SIGKILL) == 0);
    process_finish(nodes[node]);
}

static void await_replica(int node)
{
    AWAIT(strstr(tell(node, "info replication"), "master_link_status:up"));
}

static void start_server(enum server server, const char *url)
{
    server_attach(server, POLICY);
    daemon_start(server, url);
    await_connected(server, true);
}

/* Each call takes a new client, and sees spending and a ban go from A to B. */
static void assert_sharing(long long left)
{
    static int number = 100;
    const char *client = text("203.0.113.%d", number++);

    await_news();
    await_all_connected(2);
    AWAIT(left_at(A, "", CLIENT4, NULL) == left && left_at(B, "", CLIENT4, NULL) == left);
    ASSERT_COUNT(arrivals(A, client, 53, 12), 12);
    await_news();
    ASSERT_COUNT(arrivals(B, client, 53, 30), 8);
    on(A, text("xdplimit ban --shared %s 1h", client));
    AWAIT(is_shut_out(B, client));
    ASSERT_COUNT(left_at(B, "", CLIENT4, NULL), left);
}

Test(managed, tls_through_a_failover_that_loses_writes)
{
    node_start(0, TLS_OPTIONS " --tls-port 6380 --bind " REDIS_ADDRESS);
    node_start(1, TLS_OPTIONS " --tls-port 6380 --bind " SECOND_HUB " --replicaof " REDIS_ADDRESS
                              " 6380");
    await_replica(1);
    start_server(A, "rediss://redis.test:6380" TRUSTING);
    start_server(B, "rediss://redis.test:6380" TRUSTING);
    ASSERT_COUNT(served(A, CLIENT4, NULL, 10) + served(B, CLIENT4, NULL, 10), 20);
    assert_sharing(70);

    tell(1, "replicaof no one");
    ASSERT_COUNT(served(A, CLIENT4, NULL, 10) + served(B, CLIENT4, NULL, 5), 15);
    node_kill(0);
    await_connected(B, false);
    ASSERT_COUNT(served(B, CLIENT4, NULL, 3), 3);
    write_file("/etc/hosts", SECOND_HUB " redis.test\n");
    assert_sharing(52);
    fleet_stop();
}

Test(managed, the_certificate_and_its_name_are_checked)
{
    static const char *const refused[][2] = {
        {"rediss://:" PASSWORD "@redis.test:6380", "certificate: self-signed"},
        {"rediss://:" PASSWORD "@redis.test:6380 --redis-ca /run/other.crt",
         "certificate: self-signed"},
        {"rediss://:" PASSWORD "@alias.test:6380" TRUSTING, "for another name"},
        {"rediss://:" PASSWORD "@" REDIS_ADDRESS ":6380" TRUSTING, "for another name"},
        {"rediss://redis.test:6379" TRUSTING, "TLS"},
        {"rediss://redis.test:1" TRUSTING, "Connection refused"},
        {"redis://redis.test:6380", "onnection"},
    };

    write_file("/etc/hosts", REDIS_ADDRESS " redis.test alias.test\n");
    node_start(0, TLS_OPTIONS " --tls-port 6380 --user limiter on '>" PASSWORD "' '~*' +@all");
    server_attach(A, POLICY);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        daemon_start(A, refused[i][0]);
        AWAIT(strstr(on(A, "xdplimit status"), refused[i][1]));
        ASSERT_COUNT(metric(A, "connected"), 0);
        daemon_stop(A, SIGTERM);
    }
    ASSERT_LACKS(tell(0, "info commandstats"), "auth");

    /* A bundle, as an editor on Windows saves it. */
    run("cd /run; { printf '\\357\\273\\277'; cat ca.crt; echo; echo Other; cat other.crt; } | sed "
        "'s/$/\\r/' >bundle.crt");
    daemon_start(A, "rediss://limiter:" PASSWORD "@10.0.1.1:6380/2 --redis-ca /run/bundle.crt");
    await_connected(A, true);
    ASSERT_CONTAINS(tell(0, "info commandstats"), "auth");
    /* With no option, the system's authorities count. */
    server_attach(B, POLICY);
    daemon_start_as("env SSL_CERT_FILE=/run/ca.crt xdplimit", B, "rediss://redis.test:6380");
    await_connected(B, true);
    fleet_stop();
}

Test(managed, a_bad_file_of_authorities_is_refused)
{
    static const char *const cases[][2] = {
        {"rediss://redis.test --redis-ca /run/none.crt", "No such file"},
        {"rediss://redis.test --redis-ca /run/ca.key", "PEM"},
        {"rediss://redis.test --redis-ca /run", "PEM"},
        {"redis://redis.test" TRUSTING, "rediss://"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct outcome outcome = attempt("xdplimit serve --redis %s", cases[i][0]);

        ASSERT_COUNT(outcome.status, 2);
        ASSERT_CONTAINS(outcome.err, cases[i][1]);
    }
}

static bool is_cluster_whole(void)
{
    for (int node = 0; node < NODES; node++)
        if (!strstr(tell(node, "cluster info"), "cluster_state:ok") ||
            !strstr(tell(node, "cluster info"), "cluster_known_nodes:4") ||
            strstr(tell(node, "cluster nodes"), "handshake"))
            return false;
    return true;
}

static bool knows_of_replica(int node)
{
    return strstr(tell(node, "cluster slots"), text("%d", FIRST_PORT + NODES - 1));
}

/* The first node gets our slot. The user is as docs/clusters.md gives it. */
static void cluster_start(const char *port_option)
{
    static const char *const slots[] = {"5000 12000", "0 4999", "12001 16383"};

    for (int node = 0; node < NODES; node++) {
        node_start(node, text("%s %d --cluster-enabled yes --cluster-config-file %d.conf "
                              "--cluster-node-timeout 1500 --repl-ping-replica-period 1",
                              port_option, FIRST_PORT + node, node));
        tell(node, text("cluster set-config-epoch %d", node + 1));
        tell(node,
             "acl setuser limiter on '>" PASSWORD "' '~xdplimit:*' +@read +@write +@scripting "
             "+select +time '+cluster|slots' -@dangerous");
        if (node < NODES - 1)
            tell(node, text("cluster addslotsrange %s", slots[node]));
        for (int other = 0; other < node; other++)
            tell(node, text("cluster meet " REDIS_ADDRESS " %d", FIRST_PORT + other));
    }
    AWAIT(is_cluster_whole());
    tell(NODES - 1, text("cluster replicate %s", tell(0, "cluster myid")));
    await_replica(NODES - 1);
    AWAIT(knows_of_replica(1) && knows_of_replica(2));
}

/* A's URL names the node that fails, and B's one that never has our keys. */
static void fail_over_twice(const char *port_option, const char *scheme, const char *options)
{
    cluster_start(port_option);
    start_server(A, text("%s://limiter:" PASSWORD "@redis.test:7003%s", scheme, options));
    start_server(B, text("%s://limiter:" PASSWORD "@redis.test:7001%s", scheme, options));
    ASSERT_COUNT(served(A, CLIENT4, NULL, 10) + served(B, CLIENT4, NULL, 10), 20);
    assert_sharing(70);
    ASSERT_CONTAINS(tell(0, "keys '*'"), SHARDED_KEY_PREFIX NAME_STRICT "api");

    tell(3, "cluster failover");
    await_replica(0);
    ASSERT_COUNT(served(A, CLIENT4, NULL, 10), 10);
    assert_sharing(60);

    node_kill(3);
    await_connected(A, false);
    ASSERT_COUNT(served(A, CLIENT4, NULL, 5) + served(B, CLIENT4, NULL, 5), 10);
    AWAIT(strstr(tell(0, "role"), "master"));
    assert_sharing(50);
    fleet_stop();
}

Test(managed, a_cluster_through_a_planned_failover_and_a_crash)
{
    fail_over_twice("--port", "redis", "");
}

/* Its nodes name each other by address, and the certificate has only the URL's name. */
Test(managed, the_same_over_tls)
{
    fail_over_twice(TLS_OPTIONS " --tls-port", "rediss", TRUSTING);
}
