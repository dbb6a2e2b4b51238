#!/usr/bin/env bash
# Prints the directory of the Debian image that test/vm boots, building it first
# unless the cache has one made by this very script.
set -euo pipefail

suite=bookworm
packages=(
	systemd systemd-sysv udev dbus linux-image-cloud-amd64 kmod procps apparmor sudo
	nftables iptables iproute2 busybox tcpdump curl ca-certificates rpm
	strongswan-charon strongswan-swanctl libstrongswan-standard-plugins
	rootlesskit slirp4netns uidmap libpam-systemd dbus-user-session
)

# make_repository lets a test remove these packages, for knarr to install them again.
make_repository() {
	APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download nftables strongswan-{charon,starter,swanctl} libstrongswan-standard-plugins
	for deb in *.deb; do
		dpkg-deb --field "$deb"
		printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum <"$deb" | cut -c-64)"
	done >Packages
}

# configure ROOT runs as a hook of mmdebstrap.
configure() {
	cd "$1"
	echo vm >etc/hostname
	printf '127.0.0.1 localhost\n127.0.1.1 vm\n::1 localhost\n' >etc/hosts
	: >etc/resolv.conf
	echo '/dev/vda / ext4 defaults 0 0' >etc/fstab
	cat >etc/systemd/network/eth0.network <<-EOF
		[Match]
		Name=eth0
		[Network]
		Address=10.0.2.15/24
		Gateway=10.0.2.2
		IPv6AcceptRA=no
	EOF
	# The program that takes commands comes on a disk of its own, so that a
	# change to it needs no new image.
	cat >etc/systemd/system/vm-guest.service <<-EOF
		[Unit]
		Description=Runs the commands of a test
		After=network.target
		[Service]
		User=root
		StandardOutput=journal+console
		ExecStartPre=tar -xf /dev/vdb -C /vm-guest
		ExecStart=/vm-guest/guest
		Restart=on-failure
		TasksMax=infinity
		[Install]
		WantedBy=multi-user.target
	EOF
	mkdir vm-guest srv/packages
	(cd srv/packages && make_repository)
	systemctl() { chroot . systemctl --quiet "$@"; }
	systemctl enable vm-guest systemd-networkd
	# These would wake in the middle of a test.
	systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer fstrim.timer
}

# build DIRECTORY [MIRROR] runs as root.
build() {
	local out=$1
	root=$(mktemp -d /var/tmp/knarr-vm.XXXXXX)
	trap 'rm -rf --one-file-system "$root"' EXIT
	chmod 755 "$root"
	mmdebstrap --mode=root --variant=apt --architectures=amd64 --include="${packages[*]}" \
		--dpkgopt=force-unsafe-io \
		--customize-hook="$(printf %q "$(realpath "$0")") configure \"\$1\"" \
		"$suite" "$root" "${@:2}"
	# The machine has no uplink, and how this host reaches its mirror is private.
	rm -f "$root"/etc/apt/sources.list "$root"/etc/apt/sources.list.d/* "$root"/etc/dpkg/dpkg.cfg.d/99mmdebstrap
	echo 'deb [trusted=yes] file:/srv/packages ./' >"$root/etc/apt/sources.list"
	cp "$root"/boot/vmlinuz-* "$out/kernel"
	cp "$root"/boot/initrd.img-* "$out/initrd"
	mkfs.ext4 -q -d "$root" "$out/disk" 16G
	chown --reference="$out" "$out"/*
}

if (($#)); then
	"$@"
	exit
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/knarr/vm
image=$cache/$(sha256sum <"$0" | cut -c-16)
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
if [[ ! -d $image ]]; then
	echo "Building the virtual machine's image in $image. This takes a few minutes, once." >&2
	# A host that is not Debian has no such mirror, and gets mmdebstrap's default.
	# shellcheck disable=SC2016 # apt expands it
	mapfile -t -n 1 mirror < <(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian')
	rm -rf "$image.new"
	mkdir "$image.new"
	"$(dirname "$0")/as-root.sh" "$0" build "$image.new" "${mirror[@]}" >&2
	mv "$image.new" "$image"
fi
echo "$image"
