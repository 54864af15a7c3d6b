# shellcheck shell=bash
# Packs the guest's only file system from this machine's programs: the cloud kernels have no 9p.

HOST_PROGRAMS=(dash ip nstat tc nft ethtool bpftool wg xdp-filter xdp-loader setpriv unshare)

# add_programs ROOT PROGRAM... copies them, and the libraries that they need.
add_programs() {
    local root=$1
    shift
    cp "$@" "$root/usr/bin/" &&
        ldd "$@" | grep -oP '\s\K/\S+' | sort -u | xargs cp -L --parents -t "$root"
}

# pack_image KERNEL_FOLDER CONNTRACK COMMAND writes an initramfs to standard output.
pack_image() (
    root=$(mktemp -d) && chmod 755 "$root" || exit
    trap 'rm -rf "$root"' EXIT
    mkdir -p "$root"/{bin,dev,etc,modules,proc,run,sys,tmp,usr/bin,var,work}
    ln -s ../run "$root/var/run"

    programs=()
    for name in "${HOST_PROGRAMS[@]}"; do
        path=$(command -v "$name") || { echo "vm-test: run 'tools/setup test'" >&2 && exit 1; }
        programs+=("$path")
    done
    for path in "$BUILD"/{xdplimit,tests/plain/{datapath,e2e,lwip-client,verify}}; do
        [ ! -e "$path" ] || programs+=("$path")
    done
    add_programs "$root" "${programs[@]}" || exit

    cp /bin/busybox "$root/bin/"
    # Debian's busybox shell would prefer its own `ip` and `tc` to the real ones.
    ln -s /usr/bin/dash "$root/bin/sh"
    cp tools/vm/init "$root/init"
    cp -r --parents -t "$root" /usr/lib/x86_64-linux-gnu/bpf /etc/protocols
    find docs tests tools/vm -type f -not -name '*.[ch]' -not -path 'tests/fuzz/*' \
        -exec cp --parents -t "$root/work" {} + 2>/dev/null
    cp -r "$1/base" "$root/modules/"
    [ "$2" = no ] || cp -r "$1/conntrack" "$root/modules/"
    printf '%s\n' "$3" >"$root/command"

    cd "$root" && find . | cpio --quiet -o -H newc -R 0:0
)
