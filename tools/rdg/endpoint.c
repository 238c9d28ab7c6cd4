// SPDX-License-Identifier: GPL-2.0
/* The command's own rdg socket, and what its errors mean. */

#include "cli.h"

/* Return: the sysctl net.rdg.@name. An older module may lack it. */
int read_setting(const char *name, int if_absent)
{
	char path[64];
	FILE *file;
	int value;

	snprintf(path, sizeof(path), "/proc/sys/net/rdg/%s", name);
	file = fopen(path, "re");
	if (!file && errno == ENOENT)
		return if_absent;
	if (!file || fscanf(file, "%d", &value) != 1)
		fail("Cannot read %s: %m", path);
	fclose(file);
	return value;
}

void fail_to_open(void)
{
	if (errno == EAFNOSUPPORT)
		fail_not_loaded();
	fail("Cannot open a socket: %m");
}

#define VRF_HINT	"RDMA cannot follow this VRF. Set net.rdg.tcp to 1"

static const char *bind_error_text(int error)
{
	switch (error) {
	case ENODEV:
		return "No RDMA device serves this address. " NO_DEVICE_HINT;
	case EXDEV:
		return VRF_HINT;
	case EADDRNOTAVAIL:
		return "This is not an address of this node. \"rdg dev\" lists those to use";
	case EADDRINUSE:
		return "The port is in use. \"rdg socket\" shows by whom";
	case EACCES:
		return "A port below 1024 needs CAP_NET_BIND_SERVICE. Run it as root";
	default:
		return strerror(error);
	}
}

void fail_to_bind(const union rdg_address *local, int error)
{
	char text[RDG_ADDRESS_TEXT];

	fail("%s: %s", rdg_address_host(local, text), bind_error_text(error));
}

/* For the errors of connect and send, and those of reports. */
const char *send_error_text(const union rdg_address *remote, int error)
{
	switch (error) {
	case ENODEV:
		return "No RDMA device serves the route to this address. " NO_DEVICE_HINT;
	case EXDEV:
		return VRF_HINT;
	case EADDRNOTAVAIL:
		return "The source address has left this node";
	case ENETUNREACH:
		return "There is no route to this address. See \"ip route\"";
	case EPERM:
		return "A rule denies this traffic. See \"rdg acl\" on both nodes";
	case ECONNREFUSED:
		return "No socket there takes the datagram. See \"rdg socket\" on that node";
	case ECONNRESET:
		return "The node restarted";
	case ENOBUFS:
		return "Too many peers. Raise net.rdg.max_peers or net.rdg.max_user_peers";
	case ETIMEDOUT:
		return peer_diagnosis(remote);
	default:
		return strerror(error);
	}
}

void fail_to_send(const union rdg_address *remote, int error)
{
	char text[RDG_ADDRESS_TEXT];

	fail("%s: %s", rdg_address_host(remote, text), send_error_text(remote, error));
}

void endpoint_set(int fd, int option, int value)
{
	if (rdg_set_option(fd, option, value))
		fail("Cannot set socket option %d: %m", option);
}

/* The socket is left unbound if @local has no family. */
int endpoint_open(const union rdg_address *local)
{
	/* What the user interrupts must not go on being sent. */
	const struct linger discard = { .l_onoff = 1 };
	int fd = rdg_socket(NULL, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &discard, sizeof(discard)))
		fail_to_open();
	if (local->sa.sa_family && bind(fd, &local->sa, sizeof(*local)))
		fail_to_bind(local, errno);
	return fd;
}

void endpoint_connect(int fd, const union rdg_address *remote)
{
	endpoint_set(fd, RDG_RECVERR, 1);
	if (connect(fd, &remote->sa, sizeof(*remote)))
		fail_to_send(remote, errno);
}

void endpoint_send(int fd, const union rdg_address *remote, const void *data, size_t len,
		   const struct rdg_send_options *options)
{
	if (rdg_send(fd, NULL, data, len, options) < 0 && errno != EINTR)
		fail_to_send(remote, errno);
}

/* Return: whether a report was waiting. */
bool endpoint_report(int fd, struct rdg_report *report)
{
	struct rdg_event event;

	if (rdg_receive(fd, &event, NULL, 0, MSG_ERRQUEUE)) {
		if (errno != EAGAIN)
			fail("Cannot read the error queue: %m");
		return false;
	}
	*report = event.report;
	return true;
}
