// SPDX-License-Identifier: GPL-2.0
/* rdg path */

#include "cli.h"

const struct field path_fields[] = {
	{ "prefix",	HEAD,	ADDRESS, RDG_A_REMOTE_ADDR },
	{ "via",	MAIN,	ADDRESS, RDG_A_VIA_ADDR },
	{}
};

json_object *path_record(const struct message *msg)
{
	json_object *rule = record_new(path_fields, msg);

	record_add_length(rule, "prefix", msg->attr[RDG_A_PREFIX_LEN]);
	record_add_length(rule, "via", msg->attr[RDG_A_VIA_PREFIX_LEN]);
	return rule;
}

static void print_path(const struct message *msg, void *as_command)
{
	json_object *rule = path_record(msg);

	if (as_command)
		printf("%s %s via %s\n", (char *)as_command, record_string(rule, "prefix"),
		       record_string(rule, "via"));
	else
		print_item(path_fields, rule);
	json_object_put(rule);
}

static void path_show(char **args)
{
	end_of_args(args);
	nl_dump(RDG_CMD_PATH_GET, print_path, NULL);
	print_end_of_list();
}

static void path_save(char **args)
{
	end_of_args(args);
	nl_dump(RDG_CMD_PATH_GET, print_path, "path add");
}

static void path_add(char **args)
{
	const char *prefix = take_word(&args, "The prefix");
	struct nlmsghdr *request;
	struct prefix via;

	if (!take_keyword(&args, "via"))
		usage_error("\"via\" must follow the prefix");
	via = parse_prefix(take_word(&args, "The second prefix"));
	end_of_args(args);

	request = rule_request(RDG_CMD_PATH_SET, prefix);
	nl_put_address(request, RDG_A_VIA_ADDR, &via.addr);
	mnl_attr_put_u8(request, RDG_A_VIA_PREFIX_LEN, via.len);
	nl_change(request, prefix);
}

/* As with ip(8), the words that added a rule also delete it. */
static void path_delete(char **args)
{
	const char *prefix = take_word(&args, "The prefix");

	if (take_keyword(&args, "via"))
		parse_prefix(take_word(&args, "The second prefix"));
	end_of_args(args);
	nl_change(rule_request(RDG_CMD_PATH_DEL, prefix), prefix);
}

const struct object path_object = {
	.name = "path",
	.usage = "Usage: rdg path [ show | save ]\n"
		 "       rdg path add PREFIX via PREFIX\n"
		 "       rdg path delete PREFIX [ via PREFIX ]\n",
	.commands = (const struct command[]) {
		{ "show", path_show },
		{ "list", path_show },
		{ "add", path_add },
		{ "delete", path_delete },
		{ "save", path_save },
		{}
	},
};
