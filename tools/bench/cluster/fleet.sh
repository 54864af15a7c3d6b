# shellcheck shell=bash
# Servers around a hub, for the cluster's demo and benchmark. Server N is the namespace serverN, at
# 10.0.N.2. The hub runs Redis and owns the clients' addresses, 100.64.0.0/10; it has no route out.

readonly REDIS_ADDRESS=10.9.9.9 PATIENCE_SECONDS=30
daemon_pids=()

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Starts the script again in namespaces of its own, with which all that it makes or starts goes.
# Usage: enter_sandbox MAKE_TARGET BUILD_FOLDER
enter_sandbox() {
    local build

    ((EUID == 0)) || fail "needs root; run 'sudo make $1'"
    build=$(realpath "$2")
    [[ -x $build/xdplimit && -x $build/bench/cluster-traffic ]] || fail "not built; run 'sudo make $1'"
    if [[ ${XDPLIMIT_SANDBOX:-} != "$1" ]] || (($$ != 1)); then
        XDPLIMIT_SANDBOX=$1 exec unshare --mount --net --pid --kill-child --mount-proc "$0" "$build"
    fi
    trap 'exit 130' INT TERM
    PATH=$build:$build/bench:$PATH:/usr/sbin:/sbin
    mount -t tmpfs tmpfs /run
    mount -t bpf bpf /sys/fs/bpf
}

await() {
    local deadline=$((SECONDS + PATIENCE_SECONDS))

    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.05
    done
}

redis() {
    redis-cli -h $REDIS_ADDRESS "$@"
}

start_hub() {
    ip link set lo up
    ip address add $REDIS_ADDRESS dev lo
    ip route add local 100.64.0.0/10 dev lo
    redis-server --bind $REDIS_ADDRESS --protected-mode no --save '' --dir /run >/run/redis.log &
    await redis ping
}

# Usage: on SERVER COMMAND...
on() {
    XDPLIMIT_PIN_DIR=/sys/fs/bpf/server$1 nsenter "--net=/run/netns/server$1" "${@:2}"
}

add_server() {
    ip netns add "server$1"
    ip link add "hub$1" type veth peer name eth0 netns "server$1"
    ip address add "10.0.$1.1/24" dev "hub$1"
    ip link set "hub$1" up
    ip -n "server$1" -batch - <<END
link set lo up
link set eth0 up
address add 10.0.$1.2/24 dev eth0
route add default via 10.0.$1.1
END
}

# The servers here share a disk, so each needs folders of its own.
start_daemon() {
    nsenter "--net=/run/netns/server$1" xdplimit serve --redis "redis://$REDIS_ADDRESS" \
        --pin-dir "/sys/fs/bpf/server$1" --state-dir "/run/state$1" >"/run/serve$1.log" 2>&1 &
    daemon_pids+=($!)
}

# Usage: is_in_state SERVER connected|disconnected
is_in_state() {
    [[ $(on "$1" xdplimit status --json | jq -r .redis.state) == "$2" ]]
}

# Usage: metric SERVER NAME, which is what follows "xdplimit_cluster_".
metric() {
    on "$1" curl -s --noproxy '*' http://127.0.0.1:9464/metrics |
        awk -v name="xdplimit_cluster_$2" '$1 == name { print $2 }'
}
