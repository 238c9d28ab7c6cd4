// SPDX-License-Identifier: GPL-2.0
/* Records as JSON, or as lines of keys and values. */

#include "cli.h"

#define INDENT	"    "

static bool list_begun;

static void put_json(json_object *value)
{
	int flags = JSON_C_TO_STRING_NOSLASHESCAPE;

	if (opt.pretty)
		flags |= JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;
	fputs(must((void *)json_object_to_json_string_ext(value, flags)), stdout);
}

void print_json(json_object *value)
{
	put_json(value);
	putchar('\n');
}

/* Text leaves out what is null or false, and shows what is true by its key alone. */
static void print_line(const struct field *field, json_object *record, enum place place,
		       const char *lead)
{
	bool empty = true;

	for (; field->key; field++) {
		json_object *value = json_object_object_get(record, field->key);
		bool flag = json_object_is_type(value, json_type_boolean);

		if ((field->place == HEAD ? MAIN : field->place) != place || !value ||
		    (flag && !json_object_get_boolean(value)))
			continue;
		fputs(empty ? lead : " ", stdout);
		empty = false;
		if (field->place != HEAD)
			printf(flag ? "%s" : "%s ", field->key);
		if (!flag)
			fputs(json_object_get_string(value), stdout);
	}
	if (!empty)
		putchar('\n');
}

static void print_elements(const struct field *field, json_object *array)
{
	for (size_t i = 0; i < json_object_array_length(array); i++) {
		json_object *element = json_object_array_get_idx(array, i);

		printf(INDENT "%s ", field->label);
		if (field->fields)
			print_line(field->fields, element, MAIN, "");
		else
			puts(json_object_get_string(element));
	}
}

static void print_text(const struct field *fields, json_object *record)
{
	print_line(fields, record, MAIN, "");
	if (opt.details)
		print_line(fields, record, DETAILS, INDENT);
	if (opt.stats)
		print_line(fields, record, STATS, INDENT);
	for (; fields->key; fields++)
		if (fields->place == BELOW)
			print_elements(fields, json_object_object_get(record, fields->key));
}

void print_record(const struct field *fields, json_object *record)
{
	if (opt.json)
		print_json(record);
	else
		print_text(fields, record);
}

/* One of a list, which is printed as it comes because it may be long. */
void print_item(const struct field *fields, json_object *record)
{
	if (!opt.json) {
		print_text(fields, record);
		return;
	}
	putchar(list_begun ? ',' : '[');
	list_begun = true;
	put_json(record);
}

void print_end_of_list(void)
{
	if (opt.json)
		puts(list_begun ? "]" : "[]");
	list_begun = false;
}
