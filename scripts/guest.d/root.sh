# shellcheck shell=bash disable=SC2154
# The guest's root file system: a minimal Debian, set up by the same scripts that a user runs on a fresh machine.

GUEST_CHECKOUT=/srv/loopfuse

# Runs a command in the guest's root, on this machine's kernel and with its way to the package registries.
in_root() {
    # shellcheck disable=SC2016
    LC_ALL=C.UTF-8 HOME=/root TMPDIR=/tmp unshare --mount --pid --fork --kill-child sh -ec '
        mount -t proc proc "$0/proc"
        mount --rbind /dev "$0/dev"
        for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt; do
            touch "$0$file" && mount --bind -o ro "$file" "$0$file"
        done
        exec chroot "$0" env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"' "$ROOT" "$@"
}

make_root() {
    [[ -e $ROOT/etc/sudoers.d/user ]] && return
    say "building a Debian $suite root for $arch, once"
    rm -rf --one-file-system "$ROOT"
    quietly mmdebstrap --variant=apt --architectures="$arch" \
        --include=busybox-static,ca-certificates,dbus,kmod,mount,passwd,sudo,systemd-sysv "$suite" "$ROOT" ||
        fail "cannot build the guest's root"
    printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$ROOT/usr/sbin/policy-rc.d"
    echo guest >"$ROOT/etc/hostname"
    echo "127.0.0.1 localhost guest" >"$ROOT/etc/hosts"
    in_root useradd --create-home --shell /bin/bash user
    echo "user ALL=(ALL) NOPASSWD: ALL" >"$ROOT/etc/sudoers.d/user"
}

copy_checkout() {
    mkdir -p "$ROOT$GUEST_CHECKOUT"
    rsync --recursive --links --perms --times --delete-excluded --filter='protect /.venv' \
        --exclude-from="$CHECKOUT/.gitignore" --exclude=/.venv "$CHECKOUT/" "$ROOT$GUEST_CHECKOUT/"
    # Emulation makes compiling slow, so leave none of it to the guest.
    # shellcheck disable=SC2016
    in_root bash -ec 'cd "$0"
        source scripts/lib.sh
        install_packages "$@"
        scripts/test --prepare
        scripts/install
        .venv/bin/python -m compileall -q analyzer collector tests' "$GUEST_CHECKOUT" "${packages[@]}"
}
