# SPDX-License-Identifier: GPL-2.0
#
# The top Makefile's targets for installing. Documentation/operations.md describes them.

include tools/packaging/ofed.mk

VERSION := $(file <VERSION)
PREFIX ?= /usr/local

# SOURCE:DESTINATION
installed := $(O)/bin/rdg:$(PREFIX)/bin/rdg \
	$(foreach h,$(wildcard include/uapi/linux/*.h),$(h):$(PREFIX)/include/linux/$(notdir $(h))) \
	$(foreach m,$(wildcard Documentation/man/*), \
		$(m):$(PREFIX)/share/man/man$(subst .,,$(suffix $(m)))/$(notdir $(m))) \
	$(foreach page,operations.md devices.md one-sided.md multicast.md rds.md, \
		Documentation/$(page):$(PREFIX)/share/doc/rdg/$(page)) \
	tools/packaging/completion.bash:$(PREFIX)/share/bash-completion/completions/rdg \
	$(O)/host/modprobe.conf:/lib/modprobe.d/rdg.conf

.PHONY: install install-module install-tools uninstall deb
install: install-module install-tools

install-module: module
	install -D -m 644 $(O)/host/rdg.ko $(DESTDIR)/lib/modules/$(release)/extra/rdg.ko
	$(if $(DESTDIR),,/sbin/depmod $(release))

install-tools: tools $(O)/host/modprobe.conf
	for file in $(installed); do \
		mode=$$([ -x $${file%:*} ] && echo 755 || echo 644); \
		install -D -m $$mode $${file%:*} $(DESTDIR)$${file#*:} || exit; \
	done
	install -d $(DESTDIR)/etc/rdg

$(O)/host/modprobe.conf: tools/packaging/modprobe.conf FORCE
	mkdir -p $(@D)
	sed 's|@PREFIX@|$(PREFIX)|' $< >$@

# The module goes from every kernel. The administrator's rules stay.
uninstall:
	for file in $(installed); do rm -f $(DESTDIR)$${file#*:} || exit; done
	for dir in $(wildcard $(addprefix $(DESTDIR),/etc/rdg $(PREFIX)/share/doc/rdg)); do \
		rmdir --ignore-fail-on-non-empty $$dir || exit; \
	done
	for module in $(wildcard $(DESTDIR)/lib/modules/*/extra/rdg.ko); do \
		rm $$module $(if $(DESTDIR),,&& /sbin/depmod $$(echo $$module | cut -d/ -f4)) || exit; \
	done

deb: tools
	rm -rf $(O)/deb
	$(MAKE) O=$(O) install-tools PREFIX=/usr DESTDIR=$(O)/deb/rdg-tools
	tools/packaging/deb.sh $(VERSION) $(O)/deb
