# shellcheck shell=bash
# The lab of tests/lab, for scripts. A script runs on the hub, and its servers count from 1.

bold='' plain=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
    bold=$'\e[1m' plain=$'\e[0m'
fi

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

say() {
    printf '\n%s\n' "$*"
}

# Prints a command as a user would type it. Usage: prompt PLACE COMMAND...
prompt() {
    printf '\n%s%s$ sudo %s%s\n' "$bold" "$1" "${*:2}" "$plain"
}

# Starts the script again in a lab, with which all that it makes or starts goes. There, `xdplimit`
# and the `lab-` tools are commands. Usage: enter_lab MAKE_TARGET BUILD_FOLDER SERVERS
enter_lab() {
    local build

    ((EUID == 0)) || fail "needs root; run 'sudo make $1'"
    build=$(realpath "$2")
    [[ -x $build/xdplimit && -x $build/lab/lab-enter ]] || fail "not built; run 'sudo make $1'"
    if [[ ${XDPLIMIT_LAB:-} != "$1" ]] || (($$ != 1)); then
        XDPLIMIT_LAB=$1 exec "$build/lab/lab-enter" "$build/xdplimit" "$3" "$0" "$build"
    fi
    trap 'exit 130' INT TERM
    unset XDPLIMIT_PIN_DIR XDPLIMIT_REDIS_URL
    PATH=$PATH:$build/lab
}

# Usage: on SERVER COMMAND...
on() {
    XDPLIMIT_PIN_DIR=/sys/fs/bpf/s$1 nsenter "--net=/run/netns/s$1" "${@:2}"
}
