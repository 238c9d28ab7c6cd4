// SPDX-License-Identifier: GPL-2.0
/* Which processes hold which sockets. Those that end, or that we may not inspect, are left out. */

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "cli.h"

#define SOCKET_LINK	"socket:["

const struct field owner_fields[] = {
	{ "name",	HEAD },
	{ "pid",	MAIN },
	{ "fd",		MAIN },
	{}
};

static json_object *process_name(int process)
{
	int fd = openat(process, "comm", O_RDONLY | O_CLOEXEC);
	char name[64];
	ssize_t len;

	if (fd < 0)
		return NULL;
	len = read(fd, name, sizeof(name));
	close(fd);
	if (len <= 0)
		return NULL;
	/* Only the last newline is the kernel's. */
	name[len - 1] = '\0';
	return safe_string(name);
}

static void add_owner(json_object *owners, const char *inode, json_object *name, int pid, int fd)
{
	json_object *list = json_object_object_get(owners, inode);
	json_object *owner = record_new(owner_fields, NULL);

	if (!list) {
		list = must(json_object_new_array_ext(1));
		record_set(owners, inode, list);
	}
	record_set(owner, "name", json_object_get(name));
	record_set_number(owner, "pid", pid);
	record_set_number(owner, "fd", fd);
	json_object_array_add(list, owner);
}

static void scan_process(json_object *owners, int process, int pid)
{
	int fd = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	json_object *name = NULL;
	struct dirent *entry;
	DIR *fds;

	if (fd < 0)
		return;
	fds = must(fdopendir(fd));
	while ((entry = readdir(fds))) {
		char link[64] = "";

		if (readlinkat(fd, entry->d_name, link, sizeof(link) - 1) < 0 ||
		    strncmp(link, SOCKET_LINK, strlen(SOCKET_LINK)))
			continue;
		*strchrnul(link, ']') = '\0';
		name = name ?: process_name(process);
		add_owner(owners, link + strlen(SOCKET_LINK), name, pid, atoi(entry->d_name));
	}
	json_object_put(name);
	closedir(fds);
}

/* Return: an array of owners for each socket's inode number. */
json_object *socket_owners(void)
{
	json_object *owners = must(json_object_new_object());
	DIR *proc = opendir("/proc");
	struct dirent *entry;

	if (!proc)
		fail("Cannot read /proc: %m");
	while ((entry = readdir(proc))) {
		int pid = atoi(entry->d_name);
		int process = pid ? openat(dirfd(proc), entry->d_name, O_PATH | O_CLOEXEC) : -1;

		if (process < 0)
			continue;
		scan_process(owners, process, pid);
		close(process);
	}
	closedir(proc);
	return owners;
}
