# shellcheck shell=bash
# Fetches Debian's cloud kernels without installing them.

BASE_MODULES=(veth tun 8021q bonding bridge wireguard ip_gre ip6_gre sit sch_ingress cls_bpf
    cls_u32 cls_matchall act_gact inet_diag tcp_diag udp_diag macvlan
    xfrm_user esp4 authenc echainiv crypto_null jitterentropy_rng sha512_generic ctr drbg)
CONNTRACK_MODULES=(nf_conntrack nf_conntrack_netlink nft_ct nft_chain_nat nft_masq nft_nat nft_limit)

# Follows the meta package, because the archive drops each build when the next one comes.
kernel_package() {
    local meta flavour=cloud-${ARCHITECTURE:-amd64}
    case $1 in
    6.1) meta=linux-image-$flavour ;;
    *) meta=linux-image-$1-$flavour ;;
    esac
    apt-cache depends "$meta" 2>/dev/null | grep -om 1 "linux-image-$1\.[^ ]*-$flavour"
}

# copy_modules ROOT RELEASE FOLDER MODULE... numbers the files in the order in which they load.
copy_modules() {
    local root=$1 release=$2 folder=$3 paths path number=100
    shift 3
    mkdir -p "$folder"
    paths=$(modprobe -C /dev/null -d "$root" -S "$release" --show-depends -a "$@") || return
    while read -r path; do
        number=$((number + 1))
        xz -dcf "$path" >"$folder/$number-$(basename "$path" .xz)" || return
    done < <(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' <<<"$paths")
}

# unpack_kernel PACKAGE FOLDER
unpack_kernel() (
    release=${1#linux-image-}
    mkdir -p "$2" && cd "$2" || exit
    apt-get -qq -o APT::Sandbox::User=root download "$1" &&
        dpkg -x ./*.deb root &&
        { [ -e root/lib ] || ln -s usr/lib root/lib; } &&
        depmod -b root "$release" &&
        mv "root/boot/vmlinuz-$release" vmlinuz &&
        copy_modules "$PWD/root" "$release" base "${BASE_MODULES[@]}" &&
        copy_modules "$PWD/root" "$release" conntrack "${CONNTRACK_MODULES[@]}" &&
        rm -r root ./*.deb
)

# Prints the folder that holds vmlinuz, base/*.ko and conntrack/*.ko for a series such as 6.1.
fetch_kernel() {
    local package folder
    if ! package=$(kernel_package "$1"); then
        echo "vm-test: apt knows no Linux $1 for Debian 12; run 'apt-get update'" >&2
        return 1
    fi
    folder=$BUILD/vm/$package-$(cksum <<<"${BASE_MODULES[*]} ${CONNTRACK_MODULES[*]}" | tr -dc 0-9)
    if [ ! -d "$folder" ]; then
        echo "vm-test: downloading $package" >&2
        if ! unpack_kernel "$package" "$folder.$$" >&2; then
            rm -rf "$folder.$$"
            echo "vm-test: cannot fetch $package; run 'apt-get update'" >&2
            return 1
        fi
        mv -T "$folder.$$" "$folder"
    fi
    echo "$folder"
}
