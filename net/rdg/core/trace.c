// SPDX-License-Identifier: GPL-2.0
/* The tracepoints. */

#include "netns.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rdg.h>

/**
 * rdg_protocol_error() - trace that a peer has broken the protocol
 * @key: the peer's key
 * @error: how it did
 *
 * Context: Any context.
 * Return: -EPROTO, for the caller to pass on.
 */
int rdg_protocol_error(const struct rdg_peer_key *key, enum rdg_proto_error error)
{
	trace_rdg_protocol_error(key, error);
	return -EPROTO;
}
