/* The pinned state: where it lives, who can read it, and removing it when it is damaged. */
#include <bpf/bpf.h>
#include <sys/mount.h>

#include "harness.h"

LAB_SUITE(state);

Test(state, bpftool_dumps_by_field_name)
{
    run("xdplimit attach wan --limit 10/h");
    ASSERT_COUNT(DATAGRAMS(25, .size = 72), 10);
    ASSERT_CONTAINS(run("bpftool map show pinned " PIN_DIR "/stats"), "name xdplimit_stats");
    ASSERT_CONTAINS(run("bpftool map show pinned " PIN_DIR "/sources"),
                    "lru_percpu_hash  name xdplimit_source");
    ASSERT_CONTAINS(run("bpftool map dump pinned " PIN_DIR "/sources"), "\"dropped");

    const char *dump = run("bpftool map dump pinned " PIN_DIR "/stats");
    long long packets = 0, bytes = 0;

    for (int cpu = 0; strstr(dump, text("\"cpu\": %d,", cpu)); cpu++) {
        packets += json_integer_at(dump, text("0.values.%d.value.dropped_packets", cpu));
        bytes += json_integer_at(dump, text("0.values.%d.value.dropped_bytes", cpu));
    }
    ASSERT_COUNT(packets, 15);
    ASSERT_COUNT(bytes, counter("dropped.bytes"));
    ASSERT_BETWEEN(bytes, 15LL * 100, 15LL * 114);
}

Test(state, pin_folders_hold_separate_limiters)
{
    lab_add_second_link();
    run("xdplimit attach wan --limit 10/h;"
        "xdplimit --pin-dir /sys/fs/bpf/second attach wan2 --limit 3/h");
    ASSERT_COUNT(DATAGRAMS(15, .link = LINK_FIRST), 10);
    ASSERT_COUNT(DATAGRAMS(15, .link = LINK_SECOND), 3);

    run("XDPLIMIT_PIN_DIR=/sys/fs/bpf/second xdplimit unload");
    ASSERT_COUNT(DATAGRAMS(15, .link = LINK_FIRST), 0);
    ASSERT_COUNT(DATAGRAMS(15, .link = LINK_SECOND), 15);
}

Test(state, bpffs_is_mounted_when_missing)
{
    MUST(umount("/sys/fs/bpf") == 0);
    run("xdplimit attach wan --limit 10/h");
    ASSERT_COUNT(DATAGRAMS(15), 10);
    ASSERT_COUNT(counter("dropped.packets"), 5);
}

TEST_ON_BOTH_HOOKS(state, unload_after_pins_are_deleted)
{
    static const char *const victims[] = {"/control", "/stats", "/*", ""};

    for (size_t i = 0; i < ARRAY_SIZE(victims); i++) {
        run("xdplimit attach wan --limit 0/s --mode %s; rm -r " PIN_DIR "%s", mode, victims[i]);
        run("xdplimit unload");
        assert_no_trace();
        ASSERT_COUNT(DATAGRAMS(5), 5);
    }
}

Test(state, a_vanished_interface_blocks_nothing)
{
    lab_add_second_link();
    run("xdplimit attach wan wan2 --limit 10/h; ip link delete wan2");
    run("xdplimit status; xdplimit limit default 12/h otherwise; xdplimit upgrade");
    ASSERT_COUNT(DATAGRAMS(15), 12);
    ASSERT_CONTAINS(run("xdplimit status"), "wan2 has vanished");
    ASSERT_CONTAINS(run("xdplimit save; cat /etc/xdplimit/policy.conf"), "interface wan2\n");
    run("xdplimit unload");
    assert_no_trace();
}

Test(state, a_deleted_namespace_is_forgotten_and_a_namesake_stays)
{
    run("xdplimit attach wan --limit 10/h; ip netns add guest;"
        "ip -n guest link add wan type veth peer name far;"
        "ip netns exec guest xdplimit attach wan; ip netns delete guest");
    ASSERT_CONTAINS(run("xdplimit status"), "detach --vanished");
    run("xdplimit detach --vanished");
    ASSERT_LACKS(run("xdplimit status"), "vanished");
    ASSERT_COUNT(DATAGRAMS(15), 10);
}

Test(state, interfaces_that_are_renamed_or_made_anew)
{
    run("ip link add old type veth peer name far; ip link property add dev old altname other;"
        "xdplimit attach old --mode tc");
    ASSERT_CONTAINS(run("xdplimit limit one 1/h on other 2>&1"), "write 'on old'");
    run("xdplimit limit one 1/h on old; ip link set old name new");
    ASSERT_TEXT(run("xdplimit attach new 2>&1 >/run/out"),
                "warning: rule 'one' sees no packets until you run 'xdplimit attach old'\n");
    ASSERT_TEXT(run("cat /run/out"), "attached to new in tc mode\n");

    run("ip link delete new; ip link add new type veth peer name far; xdplimit attach new");
    ASSERT_TEXT(hooks_on("new"), "tc");
    ASSERT_CONTAINS(run("xdplimit show"), "interface new\n");
}

Test(state, a_program_without_pins_is_reported_and_detached)
{
    run("xdplimit attach wan --limit 0/s; rm -r " PIN_DIR);
    ASSERT_CONTAINS(attempt("xdplimit status").err, "wan still enforces");
    run("xdplimit detach --all");
    assert_no_trace();
}

/* `exit` keeps the shell alive as the command's parent, as a login shell would be. */
TEST_ON_BOTH_HOOKS(state, pins_outlive_ip_netns_exec)
{
    MUST(umount("/sys/fs/bpf") == 0);
    run("ip netns exec server xdplimit attach wan --limit 10/h --mode %s; exit", mode);
    ASSERT_COUNT(DATAGRAMS(15), 10);
    run("ip netns exec server xdplimit limit default 12/h otherwise; exit");
    ASSERT_COUNT(DATAGRAMS(15), 2);
    run("ip netns exec server xdplimit unload; exit");
    assert_no_trace();
}

TEST_ON_BOTH_HOOKS(state, unload_reaches_other_namespaces)
{
    run("ip netns exec server xdplimit attach wan --limit 0/s --mode %s; exit", mode);
    ASSERT_COUNT(DATAGRAMS(5), 0);
    lab_enter(HOST_PEER);
    run("xdplimit unload");
    lab_enter(HOST_SERVER);
    assert_no_trace();
    ASSERT_COUNT(DATAGRAMS(5), 5);
}

/* Runs a command as a container with the host's network would: with a BPF file system of its own.
 */
#define IN_CONTAINER(command)                                                                      \
    "unshare -m sh -ec 'mount --make-rprivate /; mount --bind /run/other /sys/fs/bpf;" command "'"

TEST_ON_BOTH_HOOKS(state, the_same_pin_path_in_another_mount_namespace_is_another_limiter)
{
    lab_add_second_link();
    run("mkdir /run/other; mount -t bpf bpf /run/other");
    run(IN_CONTAINER("xdplimit attach wan2 --limit 0/s --mode %s"), mode);
    ASSERT_CONTAINS(run("xdplimit attach wan wan2 --mode tc 2>&1"), "wan2 is also limited");
    ASSERT_LACKS(run("xdplimit status 2>&1"), "pins were deleted");
    ASSERT_CONTAINS(run("xdplimit detach --all; xdplimit unload; xdplimit unload 2>&1"), "--force");
    assert_no_trace();
    ASSERT_COUNT(DATAGRAMS(5, .link = LINK_SECOND), 0);

    run("xdplimit attach wan --limit 0/s --mode %s", mode);
    run(IN_CONTAINER("xdplimit unload"));
    ASSERT_COUNT(DATAGRAMS(5, .link = LINK_SECOND), 5);
    ASSERT_COUNT(DATAGRAMS(5, .link = LINK_FIRST), 0);
}

TEST_ON_BOTH_HOOKS(state, a_limiter_whose_file_system_is_gone_unloads_by_force)
{
    run("xdplimit attach wan --limit 0/s --mode %s", mode);
    MUST(umount("/sys/fs/bpf") == 0);
    ASSERT_TEXT(run("xdplimit unload --force"), "unloaded\n");
    ASSERT_COUNT(DATAGRAMS(5), 5);
}

Test(state, an_interface_that_moves_to_another_namespace_stays_attached)
{
    run("ip netns add guest; ip link add near type veth peer name far;"
        "xdplimit attach wan near --mode native; ip link set near netns guest");
    ASSERT_CONTAINS(run("xdplimit status"), "near (in another namespace), native mode");
    ASSERT_TEXT(run("xdplimit detach --vanished"), "unchanged\n");
    ASSERT_TEXT(run("xdplimit show"), "interface wan native\n");

    /* A new interface with the old name takes a place of its own. */
    run("ip link add near type veth peer name far2; xdplimit attach near");
    ASSERT_TEXT(json_string_at(run("xdplimit status --json"), "interfaces.1.state"), "attached");
    ASSERT_TEXT(run("xdplimit detach near"), "detached from near\n");
    ASSERT_CONTAINS(run("xdplimit upgrade"), "reloaded on near");

    run("ip link delete near; ip -n guest link set near netns server");
    /* Before 6.6 the program on egress is a TC filter, which the move has removed. */
    const bool is_whole = !strstr(run("xdplimit status --json"), "\"sees_egress\": false");

    ASSERT_TEXT(run("xdplimit attach near"),
                is_whole ? "unchanged\n" : "attached to near in native mode\n");
    run("ip link set near netns guest");
    ASSERT_TEXT(run("ip netns exec guest xdplimit detach near; exit"), "detached from near\n");
    ASSERT_LACKS(run("xdplimit status; ip -n guest link"), "xdp ");
    ASSERT_LACKS(run("xdplimit status"), "near");
}

static void set_format_version(__u32 version)
{
    AUTO_CLOSE const int map = bpf_obj_get(PIN_DIR "/control");
    struct bpf_map_info info = {0};
    __u32 size = sizeof(info);
    const __u32 key = 0;

    MUST(bpf_obj_get_info_by_fd(map, &info, &size) == 0);

    AUTO_FREE __u32 *value = allocate(1, info.value_size);

    MUST(bpf_map_lookup_elem(map, &key, value) == 0);
    *value = version;
    MUST(bpf_map_update_elem(map, &key, value, BPF_EXIST) == 0);
}

Test(state, an_unknown_format_is_refused_but_unloads)
{
    run("xdplimit attach wan --limit 10/h");
    set_format_version(9999);
    assert_refused(1, "unload", "xdplimit stats");
    assert_refused(1, "9999", "xdplimit limit default 20/h");
    assert_refused(1, "9999", "xdplimit upgrade");
    assert_refused(1, "9999", "xdplimit attach wan --mode tc");
    ASSERT_COUNT(DATAGRAMS(15), 10);
    run("xdplimit unload");
    assert_no_trace();
}
