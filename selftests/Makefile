# SPDX-License-Identifier: GPL-2.0
#
# The top-level Makefile runs this, having linked $(O)/source to a kernel tree.

include ../tools/cross.mk

O ?= ../build
CFLAGS ?= -O2 -g
override CFLAGS += -Wall -Wextra -Werror -Wno-psabi -D_GNU_SOURCE= -I../include/uapi -pthread

# The harness's macros declare parameters that a test need not use, and compare
# whatever types they are given.
harness := -isystem $(O)/source/tools/testing/selftests -Wno-unused-parameter -Wno-sign-compare
headers := $(wildcard ../include/uapi/linux/*.h *.h socket/*.h progs/*.h)

32bit := -m32 -idirafter /usr/include/x86_64-linux-gnu

comma := ,
wanted := $(if $(SUITE),$(basename $(basename $(basename $(subst $(comma), ,$(SUITE))))),*)
sources := $(wildcard $(wanted:%=socket/%.c) progs/*.c)
# The other architecture's root has no libfabric.
sources := $(filter-out $(if $(CROSS),socket/fabric_% progs/fabric% progs/mpi%),$(sources))

.PHONY: all
all: $(patsubst %.c,$(O)/selftests/%,$(notdir $(sources)))

# These suites test librdg, through the shared library as programs have it.
$(O)/selftests/lib_%: socket/lib_%.c $(headers) $(O)/lib/librdg.so | $(O)/selftests
	$(CC) $(CFLAGS) $(harness) -I../tools/lib $(LDFLAGS) -o $@ $< \
		-L$(O)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lrdg

libfabric = $(shell pkg-config --cflags --libs libfabric)
$(O)/selftests/fabric_%: socket/fabric_%.c $(headers) | $(O)/selftests
	$(CC) $(CFLAGS) $(harness) -DPROVIDER_PATH='"$(abspath $(O))/lib/libfabric"' $(LDFLAGS) \
		-o $@ $< $(libfabric)

$(O)/selftests/%: socket/%.c $(headers) | $(O)/selftests
	$(CC) $(CFLAGS) $(harness) $(LDFLAGS) -o $@ $< \
		$(if $(filter compat%,$*),$(32bit),-Wl$(comma)--as-needed -luring)

libraries = -lrdmacm -libverbs -luring -lm
$(O)/selftests/fabriccheck: libraries = $(libfabric)
$(O)/selftests/mpicheck: libraries = $(shell pkg-config --cflags --libs ompi-c)
$(O)/selftests/%: progs/%.c $(headers) | $(O)/selftests
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< -Wl,--as-needed $(libraries)

$(O)/selftests:
	mkdir -p $@
