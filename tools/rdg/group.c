// SPDX-License-Identifier: GPL-2.0
/* rdg group */

#include "cli.h"

static const char * const roles[] = {
	[RDG_ROLE_MEMBER]	= "member",
	[RDG_ROLE_SENDER]	= "sender",
	NULL
};

static const struct field other_fields[] = {
	{ "remote",	 HEAD,	ADDRESS, RDG_A_REMOTE_ADDR },
	{ "port",	 MAIN,	NUMBER,	 RDG_A_REMOTE_PORT },
	{ "lag",	 MAIN,	NUMBER,	 RDG_A_GROUP_LAG },
	{ "waits_for",	 MAIN,	NAME,	 RDG_A_DEST_WAIT, dest_waits },
	{ "multicast",	 MAIN,	FLAG,	 RDG_A_GROUP_MULTICAST },
	{}
};

static const struct field group_fields[] = {
	{ "group",	 HEAD,	ADDRESS, RDG_A_REMOTE_ADDR },
	{ "port",	 MAIN,	NUMBER,	 RDG_A_REMOTE_PORT },
	{ "role",	 MAIN,	NAME,	 RDG_A_GROUP_ROLE, roles },
	{ "local",	 MAIN,	ADDRESS, RDG_A_LOCAL_ADDR },
	{ "vrf",	 MAIN,	INTERFACE, RDG_A_VRF },
	{ "local_port",	 MAIN,	NUMBER,	 RDG_A_LOCAL_PORT },
	{ "other_count", MAIN,	NUMBER,	 RDG_A_GROUP_OTHERS },
	{ "send_bytes",	 MAIN,	NUMBER,	 RDG_A_SEND_BYTES },
	{ "multicast",	 MAIN,	FLAG,	 RDG_A_GROUP_MULTICAST },
	{ "orphan",	 MAIN,	FLAG,	 RDG_A_SOCK_ORPHAN },
	{ "others",	 BELOW,	LIST,	 RDG_A_GROUP_OTHER, NULL, other_fields, "with" },
	{}
};

static void show_group(const struct message *msg, void *fields)
{
	json_object *group = record_new(fields, msg);

	print_item(fields, group);
	json_object_put(group);
}

static void group_show(char **args)
{
	end_of_args(args);
	nl_dump(RDG_CMD_GROUP_GET, show_group, (void *)group_fields);
	print_end_of_list();
}

const struct object group_object = {
	.name = "group",
	.usage = "Usage: rdg group [ show ]\n",
	.commands = (const struct command[]) {
		{ "show", group_show },
		{ "list", group_show },
		{}
	},
};
