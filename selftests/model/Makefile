# SPDX-License-Identifier: GPL-2.0
#
# Searches the whole of the model under each set of bounds, then once with each
# rule broken. A search leaves its output and its trail in $(O)/model/<name>.

O ?= ../../build

# SENDS0 SENDS1 FAILURES RESTARTS REFUSALS WITHDRAWALS; rdg.pml explains them.
bounds.mixed		:= 1 1 1 1 1 1
bounds.failures		:= 2 2 2 0 0 0
bounds.restarts		:= 1 2 1 1 0 0
bounds.refusals		:= 2 1 1 0 2 0
bounds.withdrawals	:= 2 1 1 0 0 2

# These go on with CANDIDATES MOVES DEAD0 DEAD1 STRAYS. The others have one candidate.
bounds.moves		:= 1 1 1 0 0 0	 7 1  0 0 1
bounds.crossing		:= 2 1 0 0 1 0	 5 2  0 0 0
bounds.alternate	:= 1 1 1 1 0 0	 3 1  0 0 0
bounds.outage		:= 1 1 0 1 0 0	 7 1  1 1 0
bounds.fallback		:= 2 1 0 0 0 1	15 0  3 3 1
bounds.one-way		:= 1 1 1 0 0 0	15 0 15 3 0
sound := mixed failures restarts refusals withdrawals \
	 moves crossing alternate outage fallback one-way

# These look for livelock too, which takes more states.
bounds.live-moves	:= 1 0 1 0 0 0	 7 1  1 1 0
bounds.live-fallback	:= 1 1 0 0 0 0	15 0  3 3 1
bounds.live-one-way	:= 1 1 0 0 0 0	15 0 15 3 0
live := live-moves live-fallback live-one-way

rule.REPLAY		:= what was sent is not sent again in a new epoch
rule.RESUME_POINT	:= a resume starts at the number in the hello
rule.HELLO_ACKS		:= the number in a hello is not an ack
rule.EARLY_COMMIT	:= the acceptor commits only on the first frame
rule.ACK_REFUSED	:= no ack passes a refusal that is still to be sent
rule.AGREE_BUSY		:= only an empty end agrees to close
rule.SEND_CLOSING	:= no datagram follows an ASK
rule.NO_STAY		:= every ASK is answered
broken := REPLAY RESUME_POINT HELLO_ACKS EARLY_COMMIT ACK_REFUSED AGREE_BUSY SEND_CLOSING NO_STAY

rule.MOVE_FORGETS	:= a move keeps the epoch
rule.ALTERNATE_BEGINS	:= no epoch begins on an alternate path
broken_paths := MOVE_FORGETS ALTERNATE_BEGINS

rule.NO_FAILOVER	:= a fault leads to another candidate
rule.YIELD_LAPSES	:= an end that won in vain yields to the next request, however late
broken_live := NO_FAILOVER YIELD_LAPSES

# The search, and the candidate on which it must deliver what the other transport had carried.
reach.to-tcp		:= fallback 2
reach.to-rdma		:= crossing 0
reached := to-tcp to-rdma

names := SENDS0 SENDS1 FAILURES RESTARTS REFUSALS WITHDRAWALS CANDIDATES MOVES DEAD0 DEAD1 STRAYS
defines = $(join $(names:%=-D%=),$(wordlist 1,$(words $(names)),$(1) 1 0 0 0 ANY))

# $(call search,BOUNDS,SPIN OPTIONS,CC OPTIONS,PAN OPTIONS)
search = rm -rf $(O)/model/$@ && mkdir -p $(O)/model/$@ && cp *.pml $(O)/model/$@ && \
	cd $(O)/model/$@ && spin $(call defines,$(1)) $(2) -a rdg.pml && \
	$(CC) $(3) -w -DNOREDUCE -DNOFAIR -o pan pan.c && ./pan -n -w23 $(4) >output
output = $(O)/model/$@/output

define holds
grep -q 'errors: 0$$' $(output) && ! grep -qE 'too small|not completed' $(output) || \
	{ cat $(output); false; }
awk '/states, stored/ { print "Holds in " $$1 " states: $@" }' $(output)
endef

# $(call caught,ERROR)
define caught
grep -q '$(1)' $(output) || { echo "Not caught: BREAK_$@"; false; }
echo "Caught when broken: $(rule.$@)"
endef

searches := $(sound) $(live) $(broken) $(broken_paths) $(broken_live) $(reached)
.PHONY: all $(searches)
all: $(searches)

$(sound):
	$(call search,$(bounds.$@),,-O1 -DSAFETY)
	$(holds)

$(live):
	$(call search,$(bounds.$@),-DLIVE,-O0,-a)
	$(holds)

$(broken):
	$(call search,2 0 2 $(if $(filter REPLAY,$@),1,0) 1 0,-DBREAK_$@,-O0 -DSAFETY)
	$(call caught,assertion violated)

$(broken_paths):
	$(call search,$(bounds.alternate),-DBREAK_$@,-O0 -DSAFETY)
	$(call caught,assertion violated)

$(broken_live):
	$(call search,$(bounds.live-one-way),-DLIVE -DBREAK_$@,-O0,-a)
	$(call caught,pan:1: acceptance cycle)

$(reached):
	$(call search,$(bounds.$(word 1,$(reach.$@))),-DREACH=$(word 2,$(reach.$@)),-O0 -DSAFETY)
	grep -q 'assertion violated.*sent_over' $(output) || { echo "Not reached: $@"; false; }
	echo "Reached a datagram that is resent and delivered on another transport: $@"
