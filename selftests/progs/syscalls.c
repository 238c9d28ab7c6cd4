// SPDX-License-Identifier: GPL-2.0
/*
 * Makes system calls for scenarios/sockets.py, which lays their arguments out in
 * an arena whose address is the first line of output. Commands, one a line:
 *
 *   poke ADDRESS HEX
 *   peek ADDRESS LENGTH	prints HEX
 *   fill ADDRESS LENGTH START	with an endless pattern, from its byte START on
 *   same ADDRESS LENGTH START	prints 1 if it holds that, and 0 if not
 *   NAME TIMES ARGUMENT...	stops at an error; prints successes and result
 *   child COMMAND...		a forked child does the command, and exits
 *   exec			starts the program again, with the same descriptors
 */

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "prog.h"

#define ARENA_SIZE	(256UL << 20)
#define BLANKS		"\n "
#define CALL(name)	{ #name, SYS_##name }

static const struct {
	const char *name;
	long number;
} calls[] = {
	CALL(socket), CALL(bind), CALL(connect), CALL(getsockname), CALL(setsockopt),
	CALL(getsockopt), CALL(sendmsg), CALL(recvmsg), CALL(ppoll), CALL(ioctl), CALL(close),
	CALL(setuid), CALL(mprotect), CALL(mmap), CALL(munmap), CALL(openat), CALL(userfaultfd),
	CALL(listen), CALL(accept4), CALL(shutdown),
};

static const char digits[] = "0123456789abcdef";

static long number(void)
{
	return strtol(strtok(NULL, BLANKS) ?: "0", NULL, 0);
}

static void poke(void)
{
	__u8 *at = (__u8 *)number();
	const char *hex = strtok(NULL, BLANKS) ?: "";

	for (; *hex; hex += 2)
		*at++ = (strchr(digits, hex[0]) - digits) << 4 | (strchr(digits, hex[1]) - digits);
}

static void peek(void)
{
	const __u8 *at = (__u8 *)number();

	for (long length = number(); length--; at++) {
		putchar(digits[*at >> 4]);
		putchar(digits[*at & 15]);
	}
	putchar('\n');
}

static bool with_pattern(bool fill)
{
	/* A prime, so that no misplaced page or slice can match. */
	static __u8 pattern[65521];
	__u8 *at = (__u8 *)number();
	size_t left = number(), start = number() % sizeof(pattern);

	if (!pattern[0]) {
		for (size_t i = 0; i < sizeof(pattern); i++)
			pattern[i] = 1 + (i * i >> 3 ^ i) % 255;
	}
	for (size_t length; left; at += length, left -= length, start = 0) {
		length = MIN(left, sizeof(pattern) - start);
		if (fill)
			memcpy(at, pattern + start, length);
		else if (memcmp(at, pattern + start, length))
			return false;
	}
	return true;
}

static void make_call(const char *name)
{
	long times = number(), done = 0, result = 0, a[6];
	size_t i = 0;

	while (strcmp(calls[i].name, name))
		if (++i == ARRAY_SIZE(calls))
			errx(2, "no such call: %s", name);
	for (size_t n = 0; n < ARRAY_SIZE(a); n++)
		a[n] = number();

	while (done < times &&
	       (result = syscall(calls[i].number, a[0], a[1], a[2], a[3], a[4], a[5])) >= 0)
		done++;
	printf("%ld %ld\n", done, result < 0 ? -errno : result);
}

static void obey(const char *command)
{
	if (!strcmp(command, "poke")) {
		poke();
	} else if (!strcmp(command, "peek")) {
		peek();
	} else if (!strcmp(command, "fill")) {
		with_pattern(true);
	} else if (!strcmp(command, "same")) {
		printf("%d\n", with_pattern(false));
	} else if (!strcmp(command, "exec")) {
		must(execl("/proc/self/exe", "syscalls", NULL), "exec");
	} else if (strcmp(command, "child")) {
		make_call(command);
	} else if (must(fork(), "fork")) {
		wait(NULL);
	} else {
		obey(strtok(NULL, BLANKS));
		_exit(0);
	}
}

int main(void)
{
	void *arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	char *line = NULL;
	size_t size;

	setlinebuf(stdout);
	printf("%ld\n", must((long)arena, "mmap"));
	while (getline(&line, &size, stdin) > 0)
		obey(strtok(line, BLANKS));
	return 0;
}
