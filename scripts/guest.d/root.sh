# shellcheck shell=bash disable=SC2154
# The guest's disks: a minimal Debian with the tests' dependencies, built once, and a disk for each command.
# Emulation makes compiling slow, so all of it happens here, in a chroot.

ROOT=$CACHE/$suite-$arch
TREE=$ROOT.checkouts/$(digest <<<"$CHECKOUT")
# The collector's own cache (compiled BPF, located TLS code), carried from one command to the next.
KEPT=$ROOT.kept

# Takes the lock on file $2 as descriptor $1, and says $3 if that means waiting.
hold() {
    eval "exec $1>>\"\$2\""
    flock --nonblock "$1" || { say "waiting: $3" && flock "$1"; }
}

# Runs a command in the guest's root and checkout, on this machine's kernel and with its way to the package registries.
in_root() {
    mkdir -p "$TREE/.venv" "$ROOT/srv/"{loopfuse,venv}
    # shellcheck disable=SC2016
    LC_ALL=C.UTF-8 HOME=/root TMPDIR=/tmp unshare --mount --pid --fork --kill-child sh -ec '
        mount -t proc proc "$0/proc"
        mount --rbind /dev "$0/dev"
        mount --bind "$1" "$0/srv/loopfuse"
        mount --bind "$0/srv/venv" "$0/srv/loopfuse/.venv"
        for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt; do
            touch "$0$file" && mount --bind -o ro "$file" "$0$file"
        done
        shift
        exec chroot "$0" env -C /srv/loopfuse PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"' \
        "$ROOT" "$TREE" "$@"
}

make_root() {
    [[ -e $ROOT/etc/sudoers.d/user ]] && return
    say "building a Debian $suite root for $arch, once"
    rm -rf --one-file-system "$ROOT"
    quietly mmdebstrap --variant=apt --architectures="$arch" --dpkgopt=force-unsafe-io \
        --aptopt='Acquire::Check-Valid-Until "false"' \
        --include=busybox-static,ca-certificates,dbus,kmod,mount,passwd,sudo,systemd-sysv "$suite" "$ROOT" ||
        fail "cannot build the guest's root"
    printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$ROOT/usr/sbin/policy-rc.d"
    echo guest >"$ROOT/etc/hostname"
    echo "127.0.0.1 localhost guest" >"$ROOT/etc/hosts"
    in_root useradd --create-home --shell /bin/bash user
    echo "user ALL=(ALL) NOPASSWD: ALL" >"$ROOT/etc/sudoers.d/user"
}

# The root only gains packages, so that checkouts with different needs can share it.
copy_checkout() {
    mkdir -p "$TREE" "$ROOT/srv/needs"
    rsync --recursive --links --perms --times --delete --filter="merge,-p $CHECKOUT/.gitignore" \
        --exclude=/.venv --exclude=/.git "$CHECKOUT/" "$TREE/"
    local needs
    needs=$({ echo "${GUEST_PACKAGES[*]} ${packages[*]}" && sed -n '/^\(dependencies\|test\) = /,/^]/p' "$TREE/pyproject.toml"; } | digest)
    if [[ ! -e $ROOT/srv/needs/$needs ]]; then
        # shellcheck disable=SC2016
        in_root bash -ec 'source scripts/lib.sh
            install_runtime "${GUEST_PACKAGES[@]}" "$@"
            prepare_venv "[test]"' - "${packages[@]}"
        touch "$ROOT/srv/needs/$needs"
    fi
    in_root .venv/bin/python -m compileall -qq analyzer collector scripts tests || true
    [[ -z $prepare ]] || quietly in_root sh -c "$prepare" || fail "this failed: $prepare"
}

# The disk is made anew when the root's packages have changed. What was not used for a day is deleted.
make_image() {
    local image
    image=$ROOT.images/$(cd "$ROOT" && cat var/lib/dpkg/status <(ls srv/venv/lib/*/site-packages) | digest)
    if [[ ! -e $image/disk ]]; then
        say "making the guest's disk"
        mkdir -p "$image"
        quietly mke2fs -t ext4 -O ^has_journal -d "$ROOT" "$RUN/disk" "$(($(du -sm "$ROOT" | cut -f1) + 8192))M"
        mv "$RUN/disk" "$image/"
    fi
    touch "$image" "$TREE"
    ln -sfT "$image" "$ROOT.image"
    find "$ROOT".{images,checkouts} -mindepth 1 -maxdepth 1 -mtime +0 -exec rm -rf --one-file-system {} +
}

# The command's own disk: the checkout, the kernel's modules, the shared folders, and a script that mounts them.
make_job() {
    local folders=("$TREE" "$KEPT" "$kernel_files/lib/modules" "${shares[@]}")
    local places=(/srv/loopfuse /srv/loopfuse/.cache/live /usr/lib/modules "${shares[@]}")
    mkdir -p "$KEPT" "$RUN/job.d"
    {
        for n in "${!places[@]}"; do echo "mount --mkdir --bind /srv/job/$n ${places[n]@Q}"; done
        echo "ln -sf /srv/loopfuse/scripts/guest.d/collector /usr/local/bin/"
        echo "export LOOPFUSE_TEST_PATIENCE=$(printf %q "${LOOPFUSE_TEST_PATIENCE:-4}")"
        [[ -t 0 ]] && echo "input=/dev/tty" || echo input=/dev/null
        echo "command=(${*@Q})"
    } >"$RUN/job.d/script"
    # shellcheck disable=SC2016
    OMITTED=${omitted[*]} quietly unshare --mount bash -ec 'n=0
        for folder; do mkdir "$0.d/$n" && mount --bind -o ro "$folder" "$0.d/$((n++))"; done
        for folder in $OMITTED; do [[ ! -d $0.d/0/$folder ]] || mount -t tmpfs none "$0.d/0/$folder"; done
        mke2fs -t ext4 -O ^has_journal -E lazy_itable_init -d "$0.d" "$0" "'"$DISK_SIZE"'"' "$RUN/job" "${folders[@]}" ||
        fail "cannot make the command's disk"
}
