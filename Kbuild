# SPDX-License-Identifier: GPL-2.0

obj-m += rdg.o

rdg-y := $(addprefix net/rdg/, \
	main.o netns.o addr.o \
	sock/family.o sock/bind.o sock/send.o sock/recv.o sock/notice.o \
	sock/option.o sock/cmsg.o sock/memory.o sock/status.o sock/rds.o \
	sock/info.o sock/group.o \
	group/wire.o group/group.o group/post.o group/discover.o \
	group/stream.o group/member.o group/feed.o group/order.o \
	peer/wire.o peer/msg.o peer/port.o peer/user.o peer/dest.o \
	peer/withdraw.o peer/flow.o peer/inflow.o peer/frame.o peer/tx.o \
	peer/rx.o peer/echo.o peer/share.o peer/service.o \
	peer/pin.o peer/region.o peer/op.o peer/rdma.o peer/slice.o peer/lease.o \
	peer/peer.o peer/state.o peer/handshake.o peer/path.o peer/loop.o \
	admin/rules.o admin/counters.o admin/netlink.o admin/netlink_rules.o \
	admin/netlink_groups.o admin/report.o admin/proc.o admin/sysctl.o admin/trace.o)

ccflags-y += -I$(src)/net/rdg -I$(src)/include -I$(src)/include/uapi
CFLAGS_net/rdg/main.o += -DRDG_RELEASE='"$(file <$(src)/VERSION)"'

# Checks for what soft-RoCE forgives and hardware does not.
ccflags-$(CONFIG_RDG_DEBUG) += -DCONFIG_RDG_DEBUG=1

ifndef CONFIG_RDG_KUNIT_TEST
rdg-y += $(addprefix net/rdg/verbs/,device.o listen.o cm.o ring.o dma.o mr.o rw.o ud.o)
else
# This module is good only for its tests. They stand in for the devices, and for these symbols.
rdg-y += $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/selftests/kunit/*.c)))
ldflags-y += $(addprefix --wrap=,jiffies schedule mod_timer timer_reduce timer_delete_sync \
	queue_work_on mod_delayed_work_on cancel_work cancel_work_sync cancel_delayed_work \
	rdg_addr_is_local rdg_addr_find_local)
endif

GCOV_PROFILE := $(CONFIG_RDG_GCOV)
