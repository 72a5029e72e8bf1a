#!/usr/bin/env bash
# Fills an empty directory with the program and all that it opens at run time. The Dockerfile runs it on Debian 13.
# Usage: deploy/image/assemble.sh PROGRAM DIRECTORY
set -euo pipefail

readonly program=$1 root=$2
libraries=/usr/lib/$(gcc -print-multiarch)

# Opened with dlopen, so ldd does not list them.
readonly modules=(
    "$libraries/libgcc_s.so.1"          # glibc, when a thread exits
    "$libraries/ossl-modules/legacy.so" # OpenSSL, for PKCS#12 files with old ciphers
    "$libraries/sasl2/libgssapiv2.so"   # Kerberos; librdkafka has the other SASL mechanisms built in
)

# Copies files into the image under the same paths, replacing symbolic links by their targets.
copy_files() {
    cp --dereference --parents --target-directory "$root" "$@"
}

# Lets scanners see which packages the files came from, and keeps their licences with them.
record_packages() {
    local package
    mkdir -p "$root/var/lib/dpkg/status.d"
    realpath "$@" | xargs dpkg-query --search | cut -d: -f1 | sort -u | while read -r package; do
        dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
        copy_files "/usr/share/doc/$package/copyright"
    done
}

mkdir -p "$root"/{etc,usr/bin,usr/lib/ssl,usr/lib64}
ln -s usr/lib usr/lib64 "$root"
install --strip "$program" "$root/usr/bin/walrelay"
install -D -m 644 LICENSE "$root/usr/share/doc/walrelay/copyright"

linked=$(ldd "$program" "${modules[@]}" | grep -oP '/\S+(?= \(0x)' | sed 's|^/lib|/usr/lib|' | sort -u)
mapfile -t files <<<"$linked"
copy_files "${files[@]}" "${modules[@]}" /etc/os-release /etc/debian_version /usr/share/common-licenses/*
record_packages "${files[@]}" "${modules[@]}" /usr/sbin/update-ca-certificates

copy_files /etc/ssl/certs/ca-certificates.crt
install -m 644 deploy/image/openssl.cnf "$root/etc/ssl"
ln -s /etc/ssl/{certs,openssl.cnf} "$root/usr/lib/ssl"
ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"

# libpq looks its user up, for the default role and for ~/.pgpass.
printf '%s\n' root:x:0:0::/root:/nonexistent walrelay:x:65532:65532::/home/walrelay:/nonexistent >"$root/etc/passwd"
printf '%s\n' root:x:0: walrelay:x:65532: >"$root/etc/group"
printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' >"$root/etc/nsswitch.conf"
