# SPDX-License-Identifier: GPL-2.0
#
# Each run starts from an empty corpus. An input that fails is kept in $(O)/fuzz,
# and the program there takes its name as an argument.

O ?= ../../build
FUZZ_SECONDS ?= 15
seed := $(or $(SEED),$(shell shuf -i 1-999999999 -n 1))
rdg := ../../net/rdg
lib := ../../tools/lib
runs := run-parsers run-messenger

.PHONY: run $(runs)
run: $(runs)
$(runs): run-%: $(O)/fuzz/%
	echo "Fuzzing the $* for $(FUZZ_SECONDS) s with SEED=$(seed)"
	$< -seed=$(seed) -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -len_control=0 -timeout=60 \
		$(options.$*) -artifact_prefix=$<- 2>$<.log || \
		{ grep -v '^#[0-9]' $<.log | tail -n 60; false; }
	tail -n 1 $<.log

options.parsers := -use_value_profile=1
$(O)/fuzz/parsers: flags := -Ishim -I$(rdg)
$(O)/fuzz/parsers: $(wildcard *.[ch] $(rdg)/wire/*.[ch] shim/*/*.h)

# The simulation takes the place of every file that makes system calls.
$(O)/fuzz/messenger: flags := -D_GNU_SOURCE -I$(lib) -Wno-unused-parameter
$(O)/fuzz/messenger: $(filter-out %/loop.c,$(wildcard messenger/* $(lib)/messenger/*)) \
	$(lib)/address.c $(wildcard $(lib)/*.h)

$(O)/fuzz/parsers $(O)/fuzz/messenger: Makefile
	mkdir -p $(@D)
	clang -std=gnu2x -O1 -g -Wall -Wextra -Werror $(flags) -I../../include/uapi \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-o $@ $(filter %.c,$^)
