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
sound := mixed failures restarts refusals withdrawals

rule.REPLAY		:= what was sent is not sent again in a new epoch
rule.RESUME_POINT	:= a resume starts at the number in the hello
rule.HELLO_ACKS		:= the number in a hello is not an ack
rule.EARLY_COMMIT	:= the acceptor commits only on the first frame
rule.ACK_REFUSED	:= no ack passes a refusal that is still to be sent
rule.AGREE_BUSY		:= only an empty end agrees to close
rule.SEND_CLOSING	:= no datagram follows an ASK
rule.NO_STAY		:= every ASK is answered
broken := REPLAY RESUME_POINT HELLO_ACKS EARLY_COMMIT ACK_REFUSED AGREE_BUSY SEND_CLOSING NO_STAY

names := SENDS0 SENDS1 FAILURES RESTARTS REFUSALS WITHDRAWALS

# $(call search,BOUNDS,SPIN OPTIONS,CC OPTIONS)
search = rm -rf $(O)/model/$@ && mkdir -p $(O)/model/$@ && cp *.pml $(O)/model/$@ && \
	cd $(O)/model/$@ && spin $(join $(names:%=-D%=),$(1)) $(2) -a rdg.pml && \
	$(CC) $(3) -w -DSAFETY -DNOREDUCE -DNOFAIR -o pan pan.c && ./pan -n -w23 >output
output = $(O)/model/$@/output

.PHONY: all $(sound) $(broken)
all: $(sound) $(broken)

$(sound):
	$(call search,$(bounds.$@),,-O1)
	grep -q 'errors: 0$$' $(output) && ! grep -qE 'too small|not completed' $(output) || \
		{ cat $(output); false; }
	awk '/states, stored/ { print "Holds in " $$1 " states: $@" }' $(output)

$(broken):
	$(call search,2 0 2 $(if $(filter REPLAY,$@),1,0) 1 0,-DBREAK_$@,-O0)
	grep -q 'assertion violated' $(output) || { echo "Not caught: BREAK_$@"; false; }
	echo "Caught when broken: $(rule.$@)"
