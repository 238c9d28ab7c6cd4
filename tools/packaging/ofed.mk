# SPDX-License-Identifier: GPL-2.0
#
# A vendor's OFED replaces the kernel's RDMA core with one whose structures and
# symbol versions differ, so the module must be built against that one.

OFED ?= /usr/src/ofa_kernel

release_header = $(KDIR)/include/generated/utsrelease.h
release = $(if $(wildcard $(release_header)),$(shell cut -d'"' -f2 $(release_header)),$(error \
	$(KDIR) has no kernel headers. Install linux-headers-$(shell uname -r), or set KDIR))

ofed_places = $(addprefix $(OFED)/,$(shell uname -m)/$(release) $(release) .)
ofed_tree = $(or $(abspath $(dir $(firstword $(wildcard $(ofed_places:=/Module.symvers))))),$(error \
	The vendor OFED in $(OFED) has no Module.symvers for $(release). Build it for that \
	kernel, or set OFED= to use the kernel's own RDMA core))

# Only NOSTDINC_FLAGS comes before the kernel's own include directories.
ofed_options = $(if $(release),$(if $(wildcard $(OFED)), \
	KBUILD_EXTRA_SYMBOLS=$(ofed_tree)/Module.symvers \
	NOSTDINC_FLAGS='-nostdinc -I$(ofed_tree)/include -I$(ofed_tree)/include/uapi'))
