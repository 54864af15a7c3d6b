# shellcheck shell=bash
# Redis on the lab's hub and a daemon on each server, for the cluster's demo and benchmark.
# shellcheck source=tools/lab/lab.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../lab/lab.sh"

readonly REDIS_ADDRESS=10.9.9.9 PATIENCE_SECONDS=30
daemon_pids=()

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

start_redis() {
    redis-server --bind $REDIS_ADDRESS --protected-mode no --save '' --dir /run >/run/redis.log &
    await redis ping
}

# The servers here share a disk, so each needs folders of its own.
start_daemon() {
    nsenter "--net=/run/netns/s$1" xdplimit serve --redis "redis://$REDIS_ADDRESS" \
        --pin-dir "/sys/fs/bpf/s$1" --state-dir "/run/state$1" >"/run/serve$1.log" 2>&1 &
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
