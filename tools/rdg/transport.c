// SPDX-License-Identifier: GPL-2.0
/* rdg transport */

#include "cli.h"

const char * const transports[] = {
	[RDG_TRANSPORT_ANY]	= "any",
	[RDG_TRANSPORT_LOOP]	= "loop",
	[RDG_TRANSPORT_RDMA]	= "rdma",
	[RDG_TRANSPORT_TCP]	= "tcp",
	NULL
};

const struct field transport_fields[] = {
	{ "prefix",	HEAD,	ADDRESS, RDG_A_REMOTE_ADDR },
	{ "transport",	HEAD,	NAME,	 RDG_A_TRANSPORT, transports },
	{}
};

json_object *transport_record(const struct message *msg)
{
	json_object *rule = record_new(transport_fields, msg);

	record_add_length(rule, "prefix", msg->attr[RDG_A_PREFIX_LEN]);
	return rule;
}

static void print_rule(const struct message *msg, void *command)
{
	json_object *rule = transport_record(msg);

	if (command)
		printf("%s %s %s\n", (char *)command, record_string(rule, "prefix"),
		       record_string(rule, "transport"));
	else
		print_item(transport_fields, rule);
	json_object_put(rule);
}

static void transport_show(char **args)
{
	end_of_args(args);
	nl_dump(RDG_CMD_TRANSPORT_GET, print_rule, NULL);
	print_end_of_list();
}

/* The longest prefixes come first, so that reading the rules back moves no peer twice. */
static void transport_save(char **args)
{
	end_of_args(args);
	nl_dump(RDG_CMD_TRANSPORT_GET, print_rule, "transport hold");
}

static uint8_t take_transport(char ***args)
{
	for (uint8_t id = 0; transports[id]; id++)
		if (id != RDG_TRANSPORT_LOOP && take_keyword(args, transports[id]))
			return id;
	usage_error("The transport must be \"rdma\", \"tcp\" or \"any\"");
}

static void transport_hold(char **args)
{
	const char *prefix = take_word(&args, "The prefix");
	uint8_t id = take_transport(&args);
	struct nlmsghdr *request;

	end_of_args(args);
	request = rule_request(RDG_CMD_TRANSPORT_SET, prefix);
	mnl_attr_put_u8(request, RDG_A_TRANSPORT, id);
	nl_change(request, prefix);
	/* At boot the rules come before the sysctls, so a rules file must not warn or fail. */
	if (id == RDG_TRANSPORT_TCP && !opt.batch && !read_setting("tcp", 0))
		fputs("rdg: These nodes cannot be reached while TCP is off. " TCP_HINT ".\n",
		      stderr);
}

/* As with ip(8), the words that added a rule also delete it. */
static void transport_delete(char **args)
{
	const char *prefix = take_word(&args, "The prefix");

	if (*args)
		take_transport(&args);
	end_of_args(args);
	nl_change(rule_request(RDG_CMD_TRANSPORT_DEL, prefix), prefix);
}

const struct object transport_object = {
	.name = "transport",
	.usage = "Usage: rdg transport [ show | save ]\n"
		 "       rdg transport hold PREFIX { rdma | tcp | any }\n"
		 "       rdg transport delete PREFIX\n",
	.commands = (const struct command[]) {
		{ "show", transport_show },
		{ "list", transport_show },
		{ "hold", transport_hold },
		{ "delete", transport_delete },
		{ "save", transport_save },
		{}
	},
};
