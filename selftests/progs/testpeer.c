// SPDX-License-Identifier: GPL-2.0
/*
 * One RC link that carries whatever bytes it is given, so that a scenario can
 * play a peer, well or badly. scenarios/wire.py has the protocol. Each command
 * is a line of standard input, and bytes are in hex:
 *
 *   connect FROM PORT TO HELLO	prints "accept HELLO" or "reject HELLO"
 *   listen ADDRESS		prints "listening"
 *   request			waits for one, and prints "request HELLO"
 *   accept HELLO, reject HELLO	answer it
 *   send FRAME
 *   recv			prints "frame FRAME", or "down"
 *   close
 */

#include <poll.h>
#include <rdma/rdma_cma.h>

#include "prog.h"

#define CM_PORT		618
#define BUFFERS		8
#define BUFFER_SIZE	65536
#define RESOLVE_MS	30000

static struct {
	unsigned char rx[BUFFERS][BUFFER_SIZE];
	unsigned char tx[BUFFER_SIZE];
} memory;

static struct rdma_event_channel *events, *requests;
static struct ibv_comp_channel *completions;
static struct ibv_cq *rx_cq, *tx_cq;
static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static struct ibv_qp *qp;
static bool send_failed, ended_early;

static void *have(void *object, const char *what)
{
	if (!object)
		err(1, "%s", what);
	return object;
}

/* Verbs return their error, where the CM sets errno. */
static void verb(int error, const char *what)
{
	if (error)
		errx(1, "%s: %s", what, strerror(error));
}

static char *word(void)
{
	return strtok(NULL, "\n ") ?: "";
}

/* Decode the next word into memory.tx. Return: its length. */
static size_t take_bytes(void)
{
	const char *hex = word();
	size_t i, len = strlen(hex) / 2;

	if (len > sizeof(memory.tx))
		errx(2, "too many bytes");
	for (i = 0; i < len; i++)
		memory.tx[i] = strtoul((char []){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	return len;
}

static void print_bytes(const char *what, const unsigned char *bytes, size_t len)
{
	printf("%s ", what);
	while (len--) {
		putchar_unlocked("0123456789abcdef"[*bytes >> 4]);
		putchar_unlocked("0123456789abcdef"[*bytes++ & 15]);
	}
	putchar('\n');
}

static void print_hello(const char *what, const struct rdma_cm_event *event)
{
	print_bytes(what, event->param.conn.private_data, event->param.conn.private_data_len);
}

static void expect(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	must(rdma_get_cm_event(events, &event), "rdma_get_cm_event");
	if (event->event != type)
		errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
	rdma_ack_cm_event(event);
}

static void post_receive(uint64_t index)
{
	struct ibv_sge sge = { (uintptr_t)memory.rx[index], BUFFER_SIZE, mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &sge, .num_sge = 1 }, *bad;

	verb(ibv_post_recv(qp, &wr, &bad), "ibv_post_recv");
}

/*
 * The CM would take the RNR retry count from the other end, which asks for none.
 * Retrying gets a frame that has no credit as far as the protocol's own check.
 */
static void move_qp(enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	must(rdma_init_qp_attr(id, &attr, &mask), "rdma_init_qp_attr");
	attr.rnr_retry = 7;
	verb(ibv_modify_qp(qp, &attr, mask), "ibv_modify_qp");
}

/* Return: what a request or a reply needs, with the next word as its hello. */
static struct rdma_conn_param open_qp(void)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 4, BUFFERS, 1, 1, 0 } };
	int i;

	if (!mr || mr->context != id->verbs) {
		mr = have(ibv_reg_mr(have(ibv_alloc_pd(id->verbs), "ibv_alloc_pd"), &memory,
				     sizeof(memory), IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
		completions = have(ibv_create_comp_channel(id->verbs), "ibv_create_comp_channel");
		rx_cq = have(ibv_create_cq(id->verbs, 64, NULL, completions, 0), "ibv_create_cq");
		tx_cq = have(ibv_create_cq(id->verbs, 64, NULL, completions, 0), "ibv_create_cq");
	}
	attr.recv_cq = rx_cq;
	attr.send_cq = tx_cq;
	attr.sq_sig_all = 1;
	qp = have(ibv_create_qp(mr->pd, &attr), "ibv_create_qp");
	move_qp(IBV_QPS_INIT);
	for (i = 0; i < BUFFERS; i++)
		post_receive(i);

	return (struct rdma_conn_param) {
		.private_data		= memory.tx,
		.private_data_len	= take_bytes(),
		.retry_count		= 6,
		.qp_num			= qp->qp_num,
	};
}

/* Return: false if the link ended first. The CM's event stays unread, for the next call. */
static bool complete(struct ibv_cq *cq, struct ibv_wc *wc)
{
	struct pollfd fds[] = { { completions->fd, POLLIN, 0 }, { events->fd, POLLIN, 0 } };
	struct ibv_cq *woken;
	void *context;

	for (;;) {
		verb(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
		if (must(ibv_poll_cq(cq, 1, wc), "ibv_poll_cq"))
			return wc->status == IBV_WC_SUCCESS;
		if (fds[1].revents || ended_early)
			return false;
		must(poll(fds, ARRAY_SIZE(fds), -1), "poll");
		if (fds[0].revents) {
			must(ibv_get_cq_event(completions, &woken, &context), "ibv_get_cq_event");
			ibv_ack_cq_events(woken, 1);
		}
	}
}

static void do_close(void)
{
	struct ibv_wc wc;

	if (qp) {
		verb(ibv_destroy_qp(qp), "ibv_destroy_qp");
		while (ibv_poll_cq(rx_cq, 1, &wc) > 0 || ibv_poll_cq(tx_cq, 1, &wc) > 0)
			;
	}
	if (id)
		must(rdma_destroy_id(id), "rdma_destroy_id");
	qp = NULL;
	id = NULL;
	send_failed = false;
	ended_early = false;
}

static void do_connect(void)
{
	const char *source = word();
	union address from = address_of(source, atoi(word()));
	union address to = address_of(word(), CM_PORT);
	struct rdma_conn_param param;
	struct rdma_cm_event *event;

	must(rdma_create_id(events, &id, NULL, RDMA_PS_TCP), "rdma_create_id");
	must(rdma_resolve_addr(id, &from.sa, &to.sa, RESOLVE_MS), "rdma_resolve_addr");
	expect(RDMA_CM_EVENT_ADDR_RESOLVED);
	must(rdma_resolve_route(id, RESOLVE_MS), "rdma_resolve_route");
	expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
	param = open_qp();
	must(rdma_connect(id, &param), "rdma_connect");

	must(rdma_get_cm_event(events, &event), "rdma_get_cm_event");
	if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
		move_qp(IBV_QPS_RTR);
		move_qp(IBV_QPS_RTS);
		must(rdma_establish(id), "rdma_establish");
	} else if (event->event != RDMA_CM_EVENT_REJECTED) {
		errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
	}
	print_hello(event->event == RDMA_CM_EVENT_REJECTED ? "reject" : "accept", event);
	rdma_ack_cm_event(event);
}

static void do_listen(void)
{
	union address name = address_of(word(), CM_PORT);
	struct rdma_cm_id *listener;

	must(rdma_create_id(requests, &listener, NULL, RDMA_PS_TCP), "rdma_create_id");
	must(rdma_bind_addr(listener, &name.sa), "rdma_bind_addr");
	must(rdma_listen(listener, 8), "rdma_listen");
	puts("listening");
}

static void do_request(void)
{
	struct rdma_cm_event *event;

	must(rdma_get_cm_event(requests, &event), "rdma_get_cm_event");
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		errx(1, "%s", rdma_event_str(event->event));
	id = event->id;
	print_hello("request", event);
	rdma_ack_cm_event(event);
	must(rdma_migrate_id(id, events), "rdma_migrate_id");
}

static void do_accept(void)
{
	struct rdma_conn_param param = open_qp();
	struct rdma_cm_event *event;

	move_qp(IBV_QPS_RTR);
	move_qp(IBV_QPS_RTS);
	must(rdma_accept(id, &param), "rdma_accept");

	/* If the other end disconnects at once, the CM may report only that. */
	must(rdma_get_cm_event(events, &event), "rdma_get_cm_event");
	ended_early = event->event == RDMA_CM_EVENT_DISCONNECTED;
	if (event->event != RDMA_CM_EVENT_ESTABLISHED && !ended_early)
		errx(1, "%s, status %d", rdma_event_str(event->event), event->status);
	rdma_ack_cm_event(event);
}

static void do_reject(void)
{
	must(rdma_reject(id, memory.tx, take_bytes()), "rdma_reject");
}

static void do_send(void)
{
	struct ibv_sge sge = { (uintptr_t)memory.tx, take_bytes(), mr->lkey };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = !!sge.length };
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	/* It is for "recv" to say that the link is down. */
	if (send_failed)
		return;
	verb(ibv_post_send(qp, &wr, &bad), "ibv_post_send");
	send_failed = !complete(tx_cq, &wc);
}

static void do_recv(void)
{
	struct ibv_wc wc;

	if (!complete(rx_cq, &wc)) {
		puts("down");
		return;
	}
	print_bytes("frame", memory.rx[wc.wr_id], wc.byte_len);
	post_receive(wc.wr_id);
}

static const struct {
	const char *name;
	void (*run)(void);
} commands[] = {
	{ "connect", do_connect }, { "listen", do_listen }, { "request", do_request },
	{ "accept", do_accept }, { "reject", do_reject }, { "send", do_send },
	{ "recv", do_recv }, { "close", do_close },
};

int main(void)
{
	size_t size = 0, i;
	char *line = NULL;

	events = have(rdma_create_event_channel(), "rdma_create_event_channel");
	requests = have(rdma_create_event_channel(), "rdma_create_event_channel");
	while (getline(&line, &size, stdin) > 0) {
		const char *name = strtok(line, "\n ") ?: "";

		for (i = 0; strcmp(name, commands[i].name); )
			if (++i == ARRAY_SIZE(commands))
				errx(2, "no command \"%s\"", name);
		commands[i].run();
		fflush(stdout);
	}
	return 0;
}
