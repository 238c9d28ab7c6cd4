#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: deb.sh VERSION DIRECTORY
#
# Builds rdg-dkms from the source tree, which is the current directory, and
# rdg-tools from the files installed in DIRECTORY/rdg-tools.
set -euo pipefail
umask 022

version=$1 out=$2
maintainer=${DEBFULLNAME:-rdg}" <${DEBEMAIL:-root@localhost}>"

# package NAME ARCHITECTURE: the rest of the control file comes on standard input.
package() {
	local root=$out/$1

	install -D -m 644 COPYING "$root/usr/share/doc/$1/copyright"
	mkdir -p "$root/DEBIAN"
	cat >"$root/DEBIAN/control" <<-END
		Package: $1
		Version: $version
		Architecture: $2
		Maintainer: $maintainer
		Installed-Size: $(du -sk "$root" | cut -f1)
		Priority: optional
		$(cat)
	END
	chmod -R go=rX "$root"
	dpkg-deb --root-owner-group --build "$root" "$out" >/dev/null
	echo "Built $out/$1_${version}_$2.deb"
}

# script NAME: one of rdg-dkms's maintainer scripts.
script() {
	sed "s/@VERSION@/$version/" "tools/packaging/dkms.$1" |
		install -D /dev/stdin "$out/rdg-dkms/DEBIAN/$1"
}

source=$out/rdg-dkms/usr/src/rdg-$version
mkdir -p "$source"
cp -r --parents Makefile Kbuild VERSION include net tools/packaging/*.mk "$source"
sed "s/@VERSION@/$version/" tools/packaging/dkms.conf >"$source/dkms.conf"
script postinst
script prerm
package rdg-dkms all <<END
Section: kernel
Depends: dkms (>= 2.8)
Recommends: rdg-tools
Description: reliable datagram sockets over RDMA and TCP (kernel module)
 The source of the rdg module, which DKMS builds for each kernel from 6.1 on.
END

strip "$out/rdg-tools/usr/bin/rdg"
gzip -9n "$out"/rdg-tools/usr/share/man/*/*
# dpkg-shlibdeps insists on a source package around it.
install -D /dev/null "$out/debian/control"
libraries=$(cd "$out" && dpkg-shlibdeps -O rdg-tools/usr/bin/rdg 2>/dev/null)
package rdg-tools "$(dpkg --print-architecture)" <<END
Section: net
Depends: ${libraries#*=}, kmod
Recommends: rdg-dkms, iproute2
Description: reliable datagram sockets over RDMA and TCP (command and headers)
 The rdg command, the headers for programs that use AF_RDG, and the manual.
END
