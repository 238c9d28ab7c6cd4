# SPDX-License-Identifier: GPL-2.0
#
# Each run starts from an empty corpus. An input that fails is kept in $(O)/fuzz,
# and the program there takes its name as an argument.

O ?= ../../build
FUZZ_SECONDS ?= 15
seed := $(or $(SEED),$(shell shuf -i 1-999999999 -n 1))
rdg := ../../net/rdg

.PHONY: run
run: $(O)/fuzz/fuzz
	echo "Fuzzing the parsers for $(FUZZ_SECONDS) s with SEED=$(seed)"
	$< -seed=$(seed) -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -len_control=0 \
		-use_value_profile=1 -artifact_prefix=$(<D)/ 2>$<.log || { tail -n 60 $<.log; false; }
	tail -n 1 $<.log

$(O)/fuzz/fuzz: $(wildcard *.[ch] $(rdg)/wire/*.[ch] shim/*/*.h) Makefile
	mkdir -p $(@D)
	clang -std=gnu2x -O1 -g -Wall -Wextra -Werror \
		-Ishim -I../../include/uapi -I$(rdg) \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-o $@ $(filter %.c,$^)
