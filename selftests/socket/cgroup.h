/* SPDX-License-Identifier: GPL-2.0 */
/* Running a test in a cgroup of its own. */
#ifndef CGROUP_H
#define CGROUP_H

#include <limits.h>

#include "harness.h"

#define CGROUPS		"/sys/fs/cgroup"

/* Move to a new cgroup, which becomes the working directory. @home gets the way back. */
static inline void enter_cgroup(char *dir, char home[PATH_MAX])
{
	char *own = strstr(read_file("/proc/self/cgroup"), "0::");

	ASSERT_TRUE(own);
	snprintf(home, PATH_MAX, CGROUPS "%s/cgroup.procs", strtok(own + 3, "\n"));
	write_file(CGROUPS "/cgroup.subtree_control", "+memory");
	ASSERT_TRUE(mkdtemp(dir));
	ASSERT_OK(chdir(dir));
	write_file("cgroup.procs", "0");
}

static inline long long charged(const char *kind)
{
	return read_field("memory.stat", kind);
}

#endif
