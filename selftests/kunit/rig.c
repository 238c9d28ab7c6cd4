// SPDX-License-Identifier: GPL-2.0
/* Setting the rig up and taking it down, and the passing of time. */

#include <linux/mman.h>
#include <linux/prandom.h>

#include "core/rules.h"
#include "rig.h"

#define RIG_LOG_SIZE	4096
#define RIG_TICK_MS	100U

u64 rig_count_id(struct rig *rig, enum rdg_counter id)
{
	return rdg_counter_read(rig->rn, id) - rig->counters[id];
}

void rig_run(struct rig *rig)
{
	while (rig_release_links(rig) || sim_step())
		;
}

void rig_pass(struct rig *rig, unsigned int ms)
{
	unsigned long until = jiffies + msecs_to_jiffies(ms);

	for (rig_run(rig); time_is_after_jiffies(until); rig_run(rig))
		sim_advance(until);
}

void rig_wait(struct rig *rig, unsigned int ms)
{
	for (; ms; ms -= min(ms, RIG_TICK_MS)) {
		if (rig->link && rdg_peer_is_up(rig->peer)) {
			rig->reply.flags = RDG_FRAME_PROBE_REPLY;
			rig_deliver(rig, RDG_CLOSE_NONE);
			rig_flush(rig);
		}
		rig_pass(rig, min(ms, RIG_TICK_MS));
	}
}

void rig_idle(struct rig *rig)
{
	sim_skip(2 * rdg_cfg_jiffies(rig->rn, idle_timeout));
	/* The link has been taking frames all that time. */
	rdg_link_events->sent(&rig->link->base, 0, false);
	rig_deliver(rig, RDG_CLOSE_NONE);
	rig_run(rig);
}

void rig_meanwhile(struct rig *rig, bool (*meanwhile)(struct rig *rig))
{
	rig->meanwhile = meanwhile;
}

static bool rig_asleep(void *data)
{
	struct rig *rig = data;

	if (rig_release_links(rig))
		return true;
	if (rig->meanwhile) {
		if (rig->meanwhile(rig))
			rig->meanwhile = NULL;
		return true;
	}
	/* A link that is gone holds nothing up, so the failure need not be a hang. */
	KUNIT_FAIL(rig->test, "a call sleeps, and nothing will wake it");
	rig->slow_release = false;
	rig_drop_link(rig);
	return rig_release_links(rig) || sim_step();
}

void *rig_alloc(struct kunit *test, size_t size)
{
	void *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

static void rig_alloc_buffers(struct rig *rig)
{
	struct kunit *test = rig->test;
	struct rnd_state random;

	rdg_tx_frame_init(&rig->frame, rig_alloc(test, RDG_STAGE_SIZE));
	rig->next = rig_alloc(test, RIG_FRAME_SIZE);
	rig->scattered = rig_alloc(test, RIG_FRAME_SIZE);
	rig->next_len = sizeof(struct rdg_wire_frame);
	rig->flat = rig_alloc(test, RIG_FRAME_SIZE);
	rig->payload = rig_alloc(test, RIG_PAYLOAD_MAX);
	rig->received = rig_alloc(test, RIG_PAYLOAD_MAX);
	rig->pattern = rig_alloc(test, RIG_PAYLOAD_MAX);
	prandom_seed_state(&random, 1);
	prandom_bytes_state(&random, rig->pattern, RIG_PAYLOAD_MAX);
	seq_buf_init(&rig->log, rig_alloc(test, RIG_LOG_SIZE), RIG_LOG_SIZE);
	rig->user = kunit_vm_mmap(test, NULL, 0, PAGE_SIZE + RIG_MEMORY, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, 0);
	KUNIT_ASSERT_TRUE(test, rig->user && !IS_ERR_VALUE(rig->user));
}

int rig_init(struct kunit *test)
{
	struct rig *rig = rig_alloc(test, sizeof(*rig));
	int i;

	*rig = (struct rig) {
		.test		= test,
		.rn		= rdg_net(&init_net),
		.links		= LIST_HEAD_INIT(rig->links),
		.cfg		= rdg_net(&init_net)->cfg,
		.hello		= {
			.version = RDG_VERSION, .frame_size = RIG_FRAME_SIZE, .node = 1
		},
		.max_vecs	= RDG_FRAME_VECS,
		.access		= RDG_ACCESS_ALL,
		.knocks_over	= RDG_TRANSPORT_RDMA,
		.ud_room	= UINT_MAX,
	};
	for (i = 0; i < RDG_C_MAX; i++)
		rig->counters[i] = rdg_counter_read(rig->rn, i);
	test->priv = rig;
	rig_plug(rig);
	sim_while_asleep(rig_asleep, rig);

	rig_alloc_buffers(rig);
	for (i = 1; i <= RIG_SOCKETS; i++)
		KUNIT_ASSERT_EQ(test, rig_open(rig, i), 0);
	rig_connect(rig, 0);
	return 0;
}

static void rig_end_peers(struct rig *rig)
{
	struct rdg_peer *peer;
	unsigned long id = 0;

	for (; (peer = rdg_peer_lock_next(rig->rn, &id)); id++) {
		if (peer->link)
			rdg_peer_link_end(peer, RDG_REASON_RESET);
		rdg_peer_unlink(peer);
		rdg_peer_unlock(peer);
	}
	if (rig->peer)
		rdg_peer_put(rig->peer);
	rig_run(rig);
}

/* It would remember how slow this case's answers were. */
static void rig_reset_pacer(struct rig *rig)
{
	struct rdg_pacer *pacer = &rig->rn->peers->pacer;

	KUNIT_EXPECT_EQ(rig->test, pacer->permits + pacer->overdue, 0);
	timer_delete_sync(&pacer->timer);
	pacer->moving = false;
	pacer->only_slow = false;
	pacer->latency = 0;
}

void rig_exit(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i;

	if (!rig)
		return;
	KUNIT_EXPECT_EQ(test, rig_ended(rig, PROTOCOL) + rig_ended(rig, QP_ERROR), rig->errors);
	KUNIT_EXPECT_NULL_MSG(test, (void *)rig->meanwhile, "a call did not sleep for long enough");

	rig->hooks = NULL;
	rig->meanwhile = NULL;
	rig->slow_release = false;
	rig->rn->cfg.orphan_timeout_ms = 0;
	rig_drop_link(rig);
	for (i = 1; i <= RIG_SOCKETS; i++)
		rig_close(rig, i);
	rig_run(rig);
	rig_end_peers(rig);
	rig_reset_pacer(rig);

	rig->rn->cfg = rig->cfg;
	for (i = 0; i < RDG_TABLES; i++)
		kvfree(rcu_replace_pointer(rig->rn->rules[i], NULL, true));
	sim_while_asleep(NULL, NULL);
	rig_plug(NULL);

	KUNIT_EXPECT_TRUE(test, sim_is_empty());
	for (i = 0; rdg_counter_is_gauge(i); i++)
		KUNIT_EXPECT_EQ_MSG(test, rig_count_id(rig, i), 0, "%s", rdg_counter_name(i));
}
