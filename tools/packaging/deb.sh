#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Usage: deb.sh VERSION DIRECTORY
#
# Builds rdg-dkms from the source tree, which is the current directory, and each
# of the other packages from the files installed in DIRECTORY/PACKAGE.
set -euo pipefail
umask 022

version=$1 out=$2
maintainer=${DEBFULLNAME:-rdg}" <${DEBEMAIL:-root@localhost}>"

# package NAME ARCHITECTURE [LICENCE]: the rest of the control file comes on standard input.
package() {
	local root=$out/$1

	install -D -m 644 "${3:-COPYING}" "$root/usr/share/doc/$1/copyright"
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

# needs FILE: the packages whose libraries it links.
needs() {
	# dpkg-shlibdeps insists on a source package around it.
	install -D /dev/null "$out/debian/control"
	(cd "$out" && dpkg-shlibdeps -O "$1" 2>/dev/null) | cut -d= -f2-
}

architecture=$(dpkg --print-architecture)
command=$out/rdg-tools/usr/bin/rdg
library=$(echo "$out"/librdg1/usr/lib/*/librdg.so.1)
binding=$out/python3-rdg/usr/lib/python3/dist-packages/rdg/_librdg.so
strip "$command" "$library" "$binding"
strip --strip-debug "$out"/librdg-dev/usr/lib/*/librdg.a
gzip -9n "$out"/*/usr/share/man/*/*

package rdg-tools "$architecture" <<END
Section: net
Depends: $(needs "$command"), kmod
Recommends: rdg-dkms, iproute2
Description: reliable datagram sockets over RDMA and TCP (command and headers)
 The rdg command, the headers for programs that use AF_RDG, and the manual.
END

chmod 644 "$library" "$binding"
install -D -m 644 <(echo activate-noawait ldconfig) "$out/librdg1/DEBIAN/triggers"
install -m 644 <(echo "librdg 1 librdg1 (>= $version)") "$out/librdg1/DEBIAN/shlibs"
package librdg1 "$architecture" tools/lib/LICENSE <<END
Section: libs
Depends: $(needs "$library")
Recommends: rdg-dkms
Description: reliable datagram sockets over RDMA and TCP (library)
 Helpers for rdg's sockets, and a messenger for calls and bulk data.
END

package librdg-dev "$architecture" tools/lib/LICENSE <<END
Section: libdevel
Depends: librdg1 (= $version), rdg-tools (= $version), libc6-dev
Description: reliable datagram sockets over RDMA and TCP (development files)
 The header, the static library and the manual pages of librdg.
END

# Python writes its caches beside the files, and dpkg would leave those behind.
printf '#!/bin/sh\nexec py3clean -p python3-rdg\n' |
	install -D /dev/stdin "$out/python3-rdg/DEBIAN/prerm"
package python3-rdg "$architecture" tools/lib/LICENSE <<END
Section: python
Depends: python3 (>= 3.9), $(needs "$binding")
Description: reliable datagram sockets over RDMA and TCP (Python package)
 Sockets, an asyncio transport, and calls, over librdg.
END

# make has said so if it left the provider out.
[ -d "$out/rdg-libfabric" ] || exit 0
provider=$(find "$out/rdg-libfabric" -name librdg-fi.so)
strip "$provider"
chmod 644 "$provider"
package rdg-libfabric "$architecture" tools/lib/LICENSE <<END
Section: libs
Depends: $(needs "$provider")
Recommends: rdg-dkms
Description: reliable datagram sockets over RDMA and TCP (libfabric provider)
 With this provider, Open MPI and other programs that use libfabric run on rdg.
END
