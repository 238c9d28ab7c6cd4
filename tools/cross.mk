# SPDX-License-Identifier: GPL-2.0
#
# For `make test-arm64`. CROSS is the prefix of the compiler, and CROSS_ROOT the tree
# that has the other architecture's libraries.

HOSTCC := $(CC)
ifneq ($(CROSS),)
CC := $(CROSS)gcc --sysroot=$(CROSS_ROOT)
endif
