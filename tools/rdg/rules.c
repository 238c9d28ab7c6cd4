// SPDX-License-Identifier: GPL-2.0
/* What rdg acl, path and transport share: each is a table of rules, keyed by prefix. */

#include "cli.h"

#define V4_MAPPED_BITS	96

/* Add its length to the address at @key, if there is one. */
void record_add_length(json_object *record, const char *key, const struct nlattr *length)
{
	char prefix[RDG_ADDRESS_TEXT];

	if (!length)
		return;
	snprintf(prefix, sizeof(prefix), "%s/%u", record_string(record, key),
		 mnl_attr_get_u8(length));
	record_set(record, key, safe_string(prefix));
}

struct prefix parse_prefix(const char *word)
{
	char *text = must(strdup(word)), *rest = text;
	union rdg_address addr = parse_address(strsep(&rest, "/"), 0);
	unsigned int len = addr.sa.sa_family == AF_INET ? 32 : 128;
	unsigned int mapped = len == 32 && strchr(text, ':') ? V4_MAPPED_BITS : 0;

	if (strchr(text, '%'))
		usage_error("A rule holds on every interface, so \"%s\" may not name one", word);
	if (rest)
		len = parse_number(rest, "prefix length", mapped, mapped + len) - mapped;
	free(text);
	return (struct prefix) { addr, len };
}

struct nlmsghdr *rule_request(uint8_t cmd, const char *word)
{
	struct prefix prefix = parse_prefix(word);
	struct nlmsghdr *request = nl_request(cmd);

	nl_put_address(request, RDG_A_REMOTE_ADDR, &prefix.addr);
	mnl_attr_put_u8(request, RDG_A_PREFIX_LEN, prefix.len);
	return request;
}
