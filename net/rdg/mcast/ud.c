// SPDX-License-Identifier: GPL-2.0
/* A group's unreliable multicast, which comes and goes with its device. Peers can do without it. */

#include "internal.h"

static void rdg_group_ud_wake(struct rdg_ud_client *client)
{
	rdg_group_kick(container_of(client, struct rdg_group_ud, client)->group);
}

static void rdg_group_ud_init(struct rdg_group_ud *gu, struct rdg_group *group,
			      enum rdg_transport_id transport)
{
	*gu = (struct rdg_group_ud) {
		.client		= { rdg_group_ud_wake, rdg_group_ud_receive },
		.group		= group,
		.transport	= transport,
		.retry_at	= jiffies,
	};
}

void rdg_group_uds_init(struct rdg_group *group)
{
	rdg_group_ud_init(&group->rdma, group, RDG_TRANSPORT_RDMA);
	rdg_group_ud_init(&group->udp, group, RDG_TRANSPORT_TCP);
}

/* The test is of a range, so that it stays right when an old time wraps around. */
static bool rdg_group_ud_tried_lately(const struct rdg_group_ud *gu)
{
	return time_in_range_open(jiffies, gu->retry_at - RDG_GROUP_PERIOD, gu->retry_at);
}

static void rdg_group_ud_update(struct rdg_group_ud *gu, bool wanted)
{
	struct rdg_group *group = gu->group;
	bool receive = group->joined_ep;
	struct rdg_ud *ud = gu->ud;

	if (ud && (!wanted || receive != gu->receives || ud->ops->mtu(ud) < 0)) {
		if (ud->ops->mtu(ud) >= 0)
			gu->retry_at = jiffies;
		gu->ud = NULL;
		mutex_unlock(&group->lock);
		ud->ops->close(ud);
		mutex_lock(&group->lock);
	}
	if (gu->ud || !wanted || rdg_addr_is_loopback(&group->key.local) ||
	    !rdg_transport_is_on(group->rn, gu->transport) || rdg_group_ud_tried_lately(gu))
		return;

	mutex_unlock(&group->lock);
	ud = rdg_ud_open(group->rn, gu->transport, &group->key, receive, &gu->client);
	mutex_lock(&group->lock);
	gu->ud = ud;
	gu->receives = receive;
	gu->retry_at = jiffies + RDG_GROUP_PERIOD;
}

/* Open or close the multicast of each transport. This may drop the group's lock for a time. */
void rdg_group_uds_update(struct rdg_group *group, bool wanted)
{
	lockdep_assert_held(&group->lock);

	rdg_group_ud_update(&group->udp, wanted);
	rdg_group_ud_update(&group->rdma, wanted);
}

static u32 rdg_group_ud_mtu(const struct rdg_group_ud *gu)
{
	lockdep_assert_held(&gu->group->lock);
	return gu->ud ? max(gu->ud->ops->mtu(gu->ud), 0) : 0;
}

/* Returns the longest packet of a datagram that can be multicast now, or 0. */
u32 rdg_group_mtu(const struct rdg_group *group)
{
	return rdg_group_ud_mtu(&group->rdma);
}

static bool rdg_group_ud_send_header(struct rdg_group_ud *gu, struct rdg_group_hdr *hdr)
{
	void *packet = rdg_group_ud_mtu(gu) ? gu->ud->ops->buffer(gu->ud) : NULL;

	if (!packet)
		return false;
	rdg_group_put_header(gu->group, hdr, packet);
	gu->ud->ops->send(gu->ud, RDG_GROUP_HDR);
	return true;
}

/* Multicast a message without a body over every transport that can. Returns whether any could. */
bool rdg_group_multicast_header(struct rdg_group *group, struct rdg_group_hdr *hdr)
{
	bool by_rdma = rdg_group_ud_send_header(&group->rdma, hdr);

	return rdg_group_ud_send_header(&group->udp, hdr) || by_rdma;
}
