#!/usr/bin/env bash
# Builds a .deb, beside DIRECTORY, of what `make install` put in DIRECTORY/debian/walrelay. `make deb` runs it.
# Usage: deploy/debian/pack.sh DIRECTORY VERSION    DEB_MAINTAINER, as "Name <address>", sets the maintainer.
set -euo pipefail
umask 022

here=$(realpath "$(dirname "$0")")
readonly here version=$2 root=debian/walrelay
maintainer=${DEB_MAINTAINER:-$(sed -n 's/^Maintainer: //p' "$here/control")}
readonly maintainer docs=$root/usr/share/doc/walrelay
cd "$1"

strip --remove-section=.comment "$root/usr/bin/walrelay"
gzip -9n "$root/usr/share/man/man1/walrelay.1"
rm "$docs/LICENSE"
cp "$here/copyright" "$docs"
chmod -R u=rwX,go=rX "$root"

printf 'walrelay (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" >debian/changelog
gzip -9n <debian/changelog >"$docs/changelog.gz"

cp "$here/control" debian
install -D -t "$root/DEBIAN" "$here"/{postinst,prerm,postrm}
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
dpkg-shlibdeps "$root/usr/bin/walrelay"
dpkg-gencontrol -P"$root" -DMaintainer="$maintainer"
dpkg-deb --root-owner-group --build "$root" ..
