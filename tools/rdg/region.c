// SPDX-License-Identifier: GPL-2.0
/* rdg region */

#include "cli.h"

static const struct field region_fields[] = {
	{ "access",	HEAD,	 COMPUTED },
	{ "bytes",	MAIN,	 NUMBER,  RDG_A_REGION_BYTES },
	{ "port",	MAIN,	 NUMBER,  RDG_A_LOCAL_PORT },
	{ "remote",	MAIN,	 ADDRESS, RDG_A_REMOTE_ADDR },
	{ "leases",	MAIN,	 NUMBER,  RDG_A_REGION_LEASES },
	{ "use_once",	MAIN,	 COMPUTED },
	{ "on_demand",	MAIN,	 COMPUTED },
	{ "inode",	DETAILS, NUMBER,  RDG_A_SOCK_INODE },
	{ "processes",	BELOW,	 COMPUTED, .fields = owner_fields, .label = "process" },
	{}
};

/* Shows RDG_MR_* flags as ls(1) shows a mode. */
json_object *access_string(const struct nlattr *attr)
{
	uint32_t flags = mnl_attr_get_u32(attr);
	const char access[] = {
		flags & RDG_MR_READ ? 'r' : '-', flags & RDG_MR_WRITE ? 'w' : '-',
		flags & RDG_MR_ATOMIC ? 'a' : '-', '\0'
	};

	return safe_string(access);
}

static void show_region(const struct message *msg, void *all_owners)
{
	uint32_t flags = mnl_attr_get_u32(msg->attr[RDG_A_REGION_FLAGS]);
	json_object *region = record_new(region_fields, msg);
	json_object *owners = json_object_object_get(all_owners, record_string(region, "inode"));

	record_set(region, "access", access_string(msg->attr[RDG_A_REGION_FLAGS]));
	record_set(region, "use_once", must(json_object_new_boolean(flags & RDG_MR_USE_ONCE)));
	record_set(region, "on_demand", must(json_object_new_boolean(flags & RDG_MR_ON_DEMAND)));
	record_set(region, "processes", json_object_get(owners) ?: must(json_object_new_array()));
	print_item(region_fields, region);
	json_object_put(region);
}

static void region_show(char **args)
{
	json_object *owners;

	end_of_args(args);
	owners = socket_owners();
	nl_dump(RDG_CMD_REGION_GET, show_region, owners);
	print_end_of_list();
	json_object_put(owners);
}

const struct object region_object = {
	.name = "region",
	.usage = "Usage: rdg region [ show ]\n",
	.commands = (const struct command[]) {
		{ "show", region_show },
		{ "list", region_show },
		{}
	},
};
