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
	verbs/device.o verbs/listen.o verbs/cm.o verbs/ring.o verbs/dma.o \
	verbs/mr.o verbs/rw.o verbs/ud.o \
	admin/rules.o admin/counters.o admin/netlink.o admin/netlink_rules.o \
	admin/netlink_groups.o admin/report.o admin/proc.o admin/sysctl.o admin/trace.o)

ccflags-y += -I$(src)/net/rdg -I$(src)/include -I$(src)/include/uapi
CFLAGS_net/rdg/main.o += -DRDG_RELEASE='"$(file <$(src)/VERSION)"'

# Checks for what soft-RoCE forgives and hardware does not.
ccflags-$(CONFIG_RDG_DEBUG) += -DCONFIG_RDG_DEBUG=1

rdg-$(CONFIG_RDG_KUNIT_TEST) += \
	$(patsubst $(src)/%.c,%.o,$(wildcard $(src)/selftests/kunit/*.c))

GCOV_PROFILE := $(CONFIG_RDG_GCOV)
