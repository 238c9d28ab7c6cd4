# SPDX-License-Identifier: GPL-2.0

include cross.mk

O ?= ../build
CFLAGS ?= -O2 -g
override CFLAGS += -Wall -Wextra -Werror -D_GNU_SOURCE= -I../include/uapi

uapi := $(wildcard ../include/uapi/linux/*.h)
examples := $(patsubst examples/%.c,$(O)/bin/%,$(wildcard examples/*.c))
rdg_sources := $(wildcard rdg/*.c)

.PHONY: all vm bench
all: $(examples) $(O)/bin/rdg
vm: $(O)/vm/agent $(O)/vm/switch $(O)/vm/tsc
bench: $(O)/bin/overload $(O)/bin/crowd $(O)/bin/fanout $(O)/bin/local $(O)/bin/pings \
	$(O)/bin/reads $(O)/bin/regions

$(O)/bin/%: examples/%.c $(wildcard examples/*.h) $(uapi) | $(O)/bin
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $<

$(O)/bin/%: bench/%.c bench/transfer.h ../selftests/progs/prog.h $(uapi) | $(O)/bin
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $<

$(O)/bin/rdg: $(rdg_sources) $(wildcard rdg/*.h) $(uapi) ../VERSION | $(O)/bin
	$(CC) $(CFLAGS) -Wno-missing-field-initializers -DRDG_RELEASE='"$(file <../VERSION)"' \
		$(LDFLAGS) -o $@ $(rdg_sources) \
		$(shell pkg-config --cflags --libs libmnl json-c)

# Of these, only the agent runs in a guest.
$(O)/vm/switch $(O)/vm/tsc: CC := $(HOSTCC)
$(O)/vm/%: vm/%.c | $(O)/vm
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $<

$(O)/bin $(O)/vm:
	mkdir -p $@
