// SPDX-License-Identifier: MIT
/* Addresses, to and from text. Both families keep the port in the same place. */

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "util.h"

uint16_t rdg_address_port(const union rdg_address *address)
{
	return ntohs(address->in.sin_port);
}

socklen_t rdg_address_size(const union rdg_address *address)
{
	return address->sa.sa_family == AF_INET ? sizeof(address->in) : sizeof(address->in6);
}

/* Give @address the form in which the kernel would return it. */
void rdg_address_normalize(union rdg_address *address)
{
	const struct in6_addr ip = rdg_address_mapped(address);
	uint32_t scope = rdg_address_scope(address);
	in_port_t port = address->in.sin_port;

	if (address->sa.sa_family != AF_INET && address->sa.sa_family != AF_INET6)
		return;
	memset(address, 0, sizeof(*address));
	address->in.sin_port = port;
	if (IN6_IS_ADDR_V4MAPPED(&ip)) {
		address->in.sin_family = AF_INET;
		address->in.sin_addr.s_addr = ip.s6_addr32[3];
	} else {
		address->in6.sin6_family = AF_INET6;
		address->in6.sin6_addr = ip;
		address->in6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&ip) ? scope : 0;
	}
}

int rdg_address_compare(const union rdg_address *a, const union rdg_address *b)
{
	uint32_t scope_a = rdg_address_scope(a), scope_b = rdg_address_scope(b);
	const struct in6_addr ip_a = rdg_address_mapped(a), ip_b = rdg_address_mapped(b);
	int order = memcmp(&ip_a, &ip_b, sizeof(ip_a));

	if (order)
		return order;
	if (scope_a != scope_b)
		return scope_a < scope_b ? -1 : 1;
	return rdg_address_port(a) - rdg_address_port(b);
}

static int rdg_look_up(union rdg_address *address, const char *host, uint16_t port,
		       const struct addrinfo *hints)
{
	struct addrinfo *found;
	int error = getaddrinfo(host, NULL, hints, &found);

	if (error == EAI_SYSTEM)
		return -1;
	if (error)
		return rdg_fail(error == EAI_AGAIN ? EAGAIN : ENXIO);
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	address->in.sin_port = htons(port);
	rdg_address_normalize(address);
	return 0;
}

int rdg_address_make(union rdg_address *address, const char *host, uint16_t port)
{
	const struct addrinfo hints = { .ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST };

	memset(address, 0, sizeof(*address));
	/* getaddrinfo() would take "10.1" for 10.0.0.1, and "010" for octal. */
	if (inet_pton(AF_INET, host, &address->in.sin_addr) != 1)
		return rdg_look_up(address, host, port, &hints) ? rdg_fail(EINVAL) : 0;
	address->in.sin_family = AF_INET;
	address->in.sin_port = htons(port);
	return 0;
}

int rdg_address_resolve(union rdg_address *address, const char *name, const char *port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM };
	unsigned long number = strtoul(port, NULL, 10);

	if (!*port || port[strspn(port, "0123456789")] || number > UINT16_MAX)
		return rdg_fail(EINVAL);
	if (!rdg_address_make(address, name, number))
		return 0;
	return rdg_look_up(address, name, number, &hints);
}

int rdg_address_parse(union rdg_address *address, const char *text)
{
	const char *colon = strrchr(text, ':');
	char host[NI_MAXHOST];
	size_t len;

	if (!colon || colon == text)
		return rdg_fail(EINVAL);
	len = colon - text;
	if (text[0] == '[' && colon[-1] == ']') {
		text++;
		len -= 2;
	} else if (memchr(text, ':', len)) {
		return rdg_fail(EINVAL);
	}
	if (len >= sizeof(host))
		return rdg_fail(EINVAL);
	memcpy(host, text, len);
	host[len] = '\0';
	return rdg_address_resolve(address, host, colon + 1);
}

const char *rdg_address_host(const union rdg_address *address, char text[RDG_ADDRESS_TEXT])
{
	if (getnameinfo(&address->sa, rdg_address_size(address), text, RDG_ADDRESS_TEXT, NULL, 0,
			NI_NUMERICHOST))
		snprintf(text, RDG_ADDRESS_TEXT, "?");
	return text;
}

const char *rdg_address_text(const union rdg_address *address, char text[RDG_ADDRESS_TEXT])
{
	char host[RDG_ADDRESS_TEXT];

	snprintf(text, RDG_ADDRESS_TEXT, address->sa.sa_family == AF_INET6 ? "[%.63s]:%u" :
		 "%.63s:%u", rdg_address_host(address, host), rdg_address_port(address));
	return text;
}
