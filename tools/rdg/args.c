// SPDX-License-Identifier: GPL-2.0
/* The words of a command line. */

#include <ctype.h>

#include "cli.h"

#define SECONDS_MIN	0.001
#define SECONDS_MAX	86400

bool abbreviates(const char *word, const char *name)
{
	return *word && !strncmp(word, name, strlen(word));
}

const char *take_word(char ***args, const char *what)
{
	if (!**args)
		usage_error("%s is missing", what);
	return *(*args)++;
}

bool take_keyword(char ***args, const char *name)
{
	if (!**args || !abbreviates(**args, name))
		return false;
	++*args;
	return true;
}

/* getopt(), for @letters that begin with a colon. It leaves the operands at @args[optind - 1]. */
int take_option(char **args, const char *letters)
{
	int count = 0, letter;

	while (args[count])
		count++;
	letter = getopt(count + 1, args - 1, letters);
	if (letter == ':')
		usage_error("Option \"-%c\" needs a value", optopt);
	if (letter == '?')
		usage_error("Option \"-%c\" is unknown", optopt);
	return letter;
}

void end_of_args(char **args)
{
	if (*args)
		usage_error("Argument \"%s\" is unexpected", *args);
}

unsigned long parse_number(const char *text, const char *what, unsigned long min,
			   unsigned long max)
{
	unsigned long value;
	char *end;

	errno = 0;
	value = strtoul(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || value < min || value > max)
		usage_error("The %s must be from %lu to %lu, not \"%s\"", what, min, max, text);
	return value;
}

/* Return: microseconds. */
int64_t parse_seconds(const char *text, const char *what)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !(value >= SECONDS_MIN && value <= SECONDS_MAX))
		usage_error("The %s must be from %g to %d seconds, not \"%s\"", what, SECONDS_MIN,
			    SECONDS_MAX, text);
	return value * USEC_PER_SEC + 0.5;
}

/* A name is not accepted: it seldom stands for a node's address on the RDMA network. */
union rdg_address parse_address(const char *text, uint16_t port)
{
	union rdg_address addr;

	if (rdg_address_make(&addr, text, port))
		usage_error("\"%s\" is not an IPv4 or IPv6 address", text);
	return addr;
}
