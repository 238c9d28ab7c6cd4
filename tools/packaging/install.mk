# SPDX-License-Identifier: GPL-2.0
#
# The top Makefile's targets for installing. Documentation/operations.md describes them.

include tools/packaging/ofed.mk

VERSION := $(file <VERSION)
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# The first of Python's directories that is under PREFIX. Without Python the package is left out.
PYTHONDIR ?= $(shell $(PYTHON) -c 'import site, sys; print(next(d for d in \
	site.getsitepackages() + site.getsitepackages(sys.argv[1:]) \
	if d.startswith(sys.argv[1] + "/lib")))' $(PREFIX))
# libfabric looks only here, whatever PREFIX is. Without libfabric the provider is left out.
FABRICDIR ?= $(addsuffix /libfabric,$(shell pkg-config --silence-errors --variable=libdir libfabric))

# $(call into,DIRECTORY,FILES) gives SOURCE:DESTINATION for each.
into = $(foreach file,$(2),$(file):$(1)/$(notdir $(file)))
man_pages = $(call into,$(PREFIX)/share/man/man$(1),$(wildcard Documentation/man/*.$(1)))

files.tools = $(call into,$(PREFIX)/bin,$(O)/bin/rdg) \
	$(call into,$(PREFIX)/include/linux,$(wildcard include/uapi/linux/*.h)) \
	$(call man_pages,7) $(call man_pages,8) \
	$(call into,$(PREFIX)/share/doc/rdg,$(patsubst %,Documentation/%.md,operations devices \
		one-sided multicast rds tutorial messenger python libfabric)) \
	tools/packaging/completion.bash:$(PREFIX)/share/bash-completion/completions/rdg \
	$(O)/host/modprobe.conf:/lib/modprobe.d/rdg.conf
files.lib = $(call into,$(LIBDIR),$(O)/lib/librdg.so.1)
files.dev = $(call into,$(LIBDIR),$(O)/lib/librdg.so $(O)/lib/librdg.a) \
	$(call into,$(LIBDIR)/pkgconfig,$(O)/lib/librdg.pc) \
	$(call into,$(PREFIX)/include,tools/lib/rdg.h) $(call man_pages,3)
files.python = $(foreach dir,$(PYTHONDIR),$(call into,$(dir)/rdg, \
	$(wildcard tools/python/rdg/*.py) tools/python/rdg/py.typed $(O)/python/rdg/_librdg.so))
files.libfabric = $(foreach dir,$(FABRICDIR),$(call into,$(dir),$(O)/lib/libfabric/librdg-fi.so))
parts := tools lib dev python libfabric

.PHONY: install install-module $(parts:%=install-%) uninstall deb
install: install-module $(parts:%=install-%)
	$(if $(DESTDIR),,/sbin/ldconfig)

install-module: module
	install -D -m 644 $(O)/host/rdg.ko $(DESTDIR)/lib/modules/$(release)/extra/rdg.ko
	$(if $(DESTDIR),,/sbin/depmod $(release))

$(parts:%=install-%): install-%: tools
	for file in $(files.$*); do \
		from=$${file%:*} to=$(DESTDIR)$${file#*:}; \
		install -D -m $$([ -x $$from ] && echo 755 || echo 644) $$from $$to || exit; \
		[ ! -L $$from ] || cp -P --remove-destination $$from $$to || exit; \
	done
	$(if $(filter tools,$*),install -d $(DESTDIR)/etc/rdg)

install-tools: $(O)/host/modprobe.conf
install-dev: $(O)/lib/librdg.pc

$(O)/host/modprobe.conf: tools/packaging/modprobe.conf
$(O)/lib/librdg.pc: tools/lib/librdg.pc.in
$(O)/host/modprobe.conf $(O)/lib/librdg.pc: FORCE
	mkdir -p $(@D)
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' \
		$(filter-out FORCE,$^) >$@

# The module goes from every kernel. The administrator's rules stay.
uninstall:
	for file in $(foreach part,$(parts),$(files.$(part))); do \
		rm -f $(DESTDIR)$${file#*:} || exit; \
	done
	rm -rf $(PYTHONDIR:%=$(DESTDIR)%/rdg)
	$(if $(DESTDIR),,/sbin/ldconfig)
	for dir in $(wildcard $(addprefix $(DESTDIR),/etc/rdg $(PREFIX)/share/doc/rdg)); do \
		rmdir --ignore-fail-on-non-empty $$dir || exit; \
	done
	for module in $(wildcard $(DESTDIR)/lib/modules/*/extra/rdg.ko); do \
		rm $$module $(if $(DESTDIR),,&& /sbin/depmod $$(echo $$module | cut -d/ -f4)) || exit; \
	done

# PART:PACKAGE
debs := tools:rdg-tools lib:librdg1 dev:librdg-dev python:python3-rdg libfabric:rdg-libfabric
deb: tools
	rm -rf $(O)/deb
	for deb in $(debs); do \
		$(MAKE) O=$(O) install-$${deb%:*} PREFIX=/usr DESTDIR=$(O)/deb/$${deb#*:} \
			LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) || exit; \
	done
	tools/packaging/deb.sh $(VERSION) $(O)/deb
