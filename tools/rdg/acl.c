// SPDX-License-Identifier: GPL-2.0
/* rdg acl */

#include "cli.h"

static const char * const actions[] = {
	[RDG_ACL_ALLOW]	= "allow",
	[RDG_ACL_DENY]	= "deny",
	NULL
};

const struct field acl_fields[] = {
	{ "action",	HEAD,	NAME,	 RDG_A_ACL_ACTION, actions },
	{ "prefix",	HEAD,	ADDRESS, RDG_A_REMOTE_ADDR },
	{}
};

json_object *acl_record(const struct message *msg)
{
	json_object *rule = record_new(acl_fields, msg);

	record_add_length(rule, "prefix", msg->attr[RDG_A_PREFIX_LEN]);
	return rule;
}

static const char *only_prefix(char **args)
{
	const char *prefix = take_word(&args, "The prefix");

	end_of_args(args);
	return prefix;
}

static void set_rule(const char *prefix, enum rdg_acl_action action)
{
	struct nlmsghdr *request = rule_request(RDG_CMD_ACL_SET, prefix);

	mnl_attr_put_u8(request, RDG_A_ACL_ACTION, action);
	nl_change(request, prefix);
}

static void delete_rule(const char *prefix)
{
	nl_change(rule_request(RDG_CMD_ACL_DEL, prefix), prefix);
}

static void keep_rule(const struct message *msg, void *rules)
{
	json_object_array_add(rules, acl_record(msg));
}

static void walk_rules(char **args, bool longest_first, void (*each)(json_object *rule))
{
	json_object *rules = must(json_object_new_array());
	size_t count;

	end_of_args(args);
	nl_dump(RDG_CMD_ACL_GET, keep_rule, rules);
	count = json_object_array_length(rules);
	for (size_t i = 0; i < count; i++)
		each(json_object_array_get_idx(rules, longest_first ? i : count - 1 - i));
	json_object_put(rules);
}

static void show_rule(json_object *rule)
{
	print_item(acl_fields, rule);
}

static void acl_show(char **args)
{
	walk_rules(args, true, show_rule);
	print_end_of_list();
}

static void save_rule(json_object *rule)
{
	printf("acl %s %s\n", record_string(rule, "action"), record_string(rule, "prefix"));
}

/* Exceptions come first, so that reading the rules back ends no link that they allow. */
static void acl_save(char **args)
{
	walk_rules(args, true, save_rule);
}

static void flush_rule(json_object *rule)
{
	delete_rule(record_string(rule, "prefix"));
}

/* Exceptions go last, for the same reason. */
static void acl_flush(char **args)
{
	walk_rules(args, false, flush_rule);
}

static void acl_allow(char **args)
{
	set_rule(only_prefix(args), RDG_ACL_ALLOW);
}

static void acl_deny(char **args)
{
	set_rule(only_prefix(args), RDG_ACL_DENY);
}

static void acl_delete(char **args)
{
	delete_rule(only_prefix(args));
}

const struct object acl_object = {
	.name = "acl",
	.usage = "Usage: rdg acl [ show | save | flush ]\n"
		 "       rdg acl { allow | deny | delete } ADDRESS[/LENGTH]\n",
	.commands = (const struct command[]) {
		{ "show", acl_show },
		{ "list", acl_show },
		{ "allow", acl_allow },
		/* As in ip(8), "d" deletes. */
		{ "delete", acl_delete },
		{ "deny", acl_deny },
		{ "flush", acl_flush },
		{ "save", acl_save },
		{}
	},
};
