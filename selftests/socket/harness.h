/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How a socket suite runs. Each has a network namespace of its own with no
 * device up, so it needs root, and neither meets nor disturbs the host's sockets.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>
#include <linux/types.h>

#include <kselftest_harness.h>

/* The harness's limit cannot stretch, so each test sets an alarm that comes first. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT	3600
#define TEST_SECONDS		25

#define PATIENCE_MS		(10000 * slow)

/* The harness's assertions look for this name, so with it helpers can assert. */
static struct __test_metadata *_metadata;
static int slow;

static inline void begin_test(struct __test_metadata *metadata)
{
	_metadata = metadata;
	alarm(TEST_SECONDS * slow);
}

#define RDG_TEST(name)				\
	static void name##_body(void);		\
	TEST(name)				\
	{					\
		begin_test(_metadata);		\
		name##_body();			\
	}					\
	static void name##_body(void)

/* A system call's result as the kernel gave it: an error is a negative errno. */
static inline long sys(long result)
{
	return result < 0 ? -errno : result;
}

#define ASSERT_OK(call)			ASSERT_EQ(0, sys(call))
#define EXPECT_ERRNO(error, call)	EXPECT_EQ(-(error), sys(call))

static inline __s64 clock_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static inline __s64 now_ms(void)
{
	return clock_us(CLOCK_MONOTONIC) / 1000;
}

/* The kernel counts a timeout from its last tick, which a busy host can leave well behind. */
static inline __s64 last_tick_ms(void)
{
	return clock_us(CLOCK_MONOTONIC_COARSE) / 1000;
}

#define ASSERT_SOON(condition) do {					\
	__s64 deadline = now_ms() + PATIENCE_MS;			\
	bool met;							\
									\
	while (!(met = (condition)) && now_ms() < deadline)		\
		usleep(1000 * slow);					\
	ASSERT_TRUE(met)						\
		TH_LOG("waited in vain for %s", #condition);		\
} while (0)

/* The text lasts until the next call. */
static inline char *read_file(const char *path)
{
	static char text[8192];
	FILE *file = fopen(path, "r");

	if (!file)
		ksft_exit_fail_perror(path);
	text[fread(text, 1, sizeof(text) - 1, file)] = 0;
	fclose(file);
	return text;
}

static inline void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	ASSERT_LT(0, sys(fd < 0 ? fd : write(fd, text, strlen(text))))
		TH_LOG("writing %s to %s", text, path);
	close(fd);
}

/* From a file of lines "name number". */
static inline long long read_field(const char *path, const char *name)
{
	size_t len = strlen(name);
	char *line = strtok(read_file(path), "\n");

	while (line && (strncmp(line, name, len) || line[len] != ' '))
		line = strtok(NULL, "\n");
	ASSERT_TRUE(line)
		TH_LOG("no %s in %s", name, path);
	return atoll(line + len);
}

/* A call that is expected to block, and so has a thread to itself. */
struct blocked {
	long		(*call)(void *arg);
	void		*arg;
	pthread_t	thread;
	atomic_int	tid;
	atomic_bool	done;
	long		result;
};

static inline void *blocked_thread(void *arg)
{
	struct blocked *b = arg;

	b->tid = gettid();
	b->result = sys(b->call(b->arg));
	b->done = true;
	return NULL;
}

static inline bool is_asleep(struct blocked *b)
{
	char path[64];

	ASSERT_FALSE(b->done)
		TH_LOG("the call did not block, but gave %ld", b->result);
	if (!b->tid)
		return false;
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", b->tid);
	return strstr(read_file(path), ") S ");
}

/* Return once the call sleeps in the kernel. */
static inline void block(struct blocked *b, long (*call)(void *arg), void *arg)
{
	*b = (struct blocked) { .call = call, .arg = arg };
	ASSERT_EQ(0, pthread_create(&b->thread, NULL, blocked_thread, b));
	ASSERT_SOON(is_asleep(b));
}

static inline long result_of(struct blocked *b)
{
	ASSERT_SOON(b->done);
	pthread_join(b->thread, NULL);
	return b->result;
}

/* For a test that changes sysctls or wants counters from zero. */
static inline void new_namespace(void)
{
	ASSERT_OK(unshare(CLONE_NEWNET));
}

static inline int run_suite(int argc, char **argv)
{
	slow = atoi(getenv("RDG_SLOW") ?: "1");
	if (unshare(CLONE_NEWNET))
		ksft_exit_fail_perror("a network namespace needs root");
	return test_harness_run(argc, argv);
}

#endif /* HARNESS_H */
