// SPDX-License-Identifier: GPL-2.0
/*
 * Process 1 of a guest: runs commands for the host, over a virtio-serial port
 * so that control survives whatever a test does to the network. agent.py is
 * the other end.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_JOBS	256
#define MAX_DATA	65536

enum message_type {
	READY,		/* to the host, once */
	STDOUT,		/* to the host; equal to the descriptor's number */
	STDERR,
	STARTED,	/* to the host: the pid */
	EXITED,		/* to the host: the wait status */
	START,		/* from the host: a command */
	STDIN,		/* from the host: input, or nothing for its end */
	SIGNAL,		/* from the host: a signal for the process group */
	READ_FILE,	/* from the host: a path */
	WRITE_FILE,	/* from the host: a path, a null byte and the text */
};

struct message {
	struct {
		uint32_t type;
		uint32_t job;
		uint32_t length;
	} head;
	char data[MAX_DATA + 1];
};

/* A slot is free when the process is reaped and its output has ended. */
struct job {
	uint32_t id;
	pid_t pid;
	int fd[3];		/* our ends of its standard streams, or 0 */
	char *input;		/* what its pipe has not yet taken */
	size_t input_length;
	int input_ended;
};

static struct job jobs[MAX_JOBS];
static int port;

static void read_port(void *buffer, size_t length)
{
	for (ssize_t n; length; length -= n, buffer += n) {
		n = read(port, buffer, length);
		if (n <= 0)
			err(1, "reading from the host");
	}
}

static void tell(enum message_type type, uint32_t id, const void *data, size_t length)
{
	static struct message message;
	const char *next = (const char *)&message;

	message.head.type = type;
	message.head.job = id;
	message.head.length = length;
	memcpy(message.data, data, length);
	length += sizeof(message.head);
	for (ssize_t n; length; length -= n, next += n) {
		n = write(port, next, length);
		if (n < 0)
			err(1, "writing to the host");
	}
}

static void close_stream(struct job *job, int stream)
{
	close(job->fd[stream]);
	job->fd[stream] = 0;
}

/* Returns the words of a command that uses no shell syntax, or NULL. */
static char **plain_words(const char *command)
{
	static char *words[MAX_DATA / 2 + 1];
	static char copy[MAX_DATA + 1];
	char *rest;
	int n = 0;

	if (strpbrk(command, "\t\n!\"#$&'()*;<>?[\\]`{|}~"))
		return NULL;
	memcpy(copy, command, strlen(command) + 1);
	words[0] = strtok_r(copy, " ", &rest);
	while (words[n])
		words[++n] = strtok_r(NULL, " ", &rest);
	return n && !strchr(words[0], '=') ? words : NULL;
}

static pid_t spawn(int pipes[3][2], char *command)
{
	char *const shell[] = { "bash", "-c", command, NULL };
	char **words = plain_words(command);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attr;
	pid_t pid;

	/* A process group to signal, and an empty signal mask. */
	posix_spawnattr_init(&attr);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < 3; i++)
		posix_spawn_file_actions_adddup2(&actions, pipes[i][i != STDIN_FILENO], i);

	/* As make does, skip the shell where possible: it is slow to start. */
	if (!words || posix_spawnp(&pid, words[0], &actions, &attr, words, environ)) {
		errno = posix_spawn(&pid, "/bin/bash", &actions, &attr, shell, environ);
		if (errno)
			err(1, "starting bash");
	}
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

static void start(uint32_t id, char *command)
{
	struct job *job = jobs;
	int pipes[3][2];

	while (job->pid || job->fd[STDOUT] || job->fd[STDERR])
		if (++job == jobs + MAX_JOBS)
			errx(1, "more than %d commands at once", MAX_JOBS);
	for (int i = 0; i < 3; i++)
		if (pipe2(pipes[i], O_CLOEXEC))
			err(1, "pipe");

	free(job->input);
	*job = (struct job){ .id = id, .pid = spawn(pipes, command) };
	for (int i = 0; i < 3; i++) {
		close(pipes[i][i != STDIN_FILENO]);
		job->fd[i] = pipes[i][i == STDIN_FILENO];
		fcntl(job->fd[i], F_SETFL, O_NONBLOCK);
	}
	tell(STARTED, id, &job->pid, sizeof(job->pid));
}

static void queue_input(struct job *job, const char *data, size_t length)
{
	if (!length) {
		job->input_ended = 1;
		return;
	}
	job->input = realloc(job->input, job->input_length + length);
	if (!job->input)
		err(1, "realloc");
	memcpy(job->input + job->input_length, data, length);
	job->input_length += length;
}

static void feed_input(struct job *job)
{
	ssize_t n = write(job->fd[STDIN_FILENO], job->input, job->input_length);

	if (n > 0) {
		job->input_length -= n;
		memmove(job->input, job->input + n, job->input_length);
	}
	if ((n < 0 && errno != EAGAIN) || (job->input_ended && !job->input_length))
		close_stream(job, STDIN_FILENO);
}

static void forward_output(struct job *job, int stream)
{
	static char data[MAX_DATA];
	ssize_t n = read(job->fd[stream], data, sizeof(data));

	if (n > 0)
		tell(stream, job->id, data, n);
	else if (!n)
		close_stream(job, stream);
}

/*
 * Tests poll /proc and set sysctls all the time, and an emulated CPU is slow to
 * start a program. So the agent does both itself, and answers as a command would.
 */
static void access_file(const struct message *request)
{
	const char *path = request->data, *text = path + strlen(path) + 1;
	int writes = request->head.type == WRITE_FILE;
	int fd = open(path, (writes ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
	uint32_t id = request->head.job;
	static char data[MAX_DATA];
	ssize_t n = fd;
	int status;

	if (fd >= 0 && writes)
		n = write(fd, text, strlen(text));
	while (fd >= 0 && !writes && (n = read(fd, data, sizeof(data))) > 0)
		tell(STDOUT, id, data, n);
	status = W_EXITCODE(n < 0, 0);
	if (status)
		tell(STDERR, id, strerror(errno), strlen(strerror(errno)));
	if (fd >= 0)
		close(fd);
	tell(EXITED, id, &status, sizeof(status));
}

static void serve_host(void)
{
	static struct message message;

	read_port(&message.head, sizeof(message.head));
	if (message.head.length > MAX_DATA)
		errx(1, "message too long");
	read_port(message.data, message.head.length);
	message.data[message.head.length] = '\0';

	if (message.head.type == START) {
		start(message.head.job, message.data);
		return;
	}
	if (message.head.type == READ_FILE || message.head.type == WRITE_FILE) {
		access_file(&message);
		return;
	}
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		if (!job->pid || job->id != message.head.job)
			continue;
		if (message.head.type == STDIN)
			queue_input(job, message.data, message.head.length);
		else
			kill(-job->pid, message.data[0]);
	}
}

static void finish(struct job *job, int status)
{
	/* One read empties a pipe, so all output precedes the status. */
	for (int stream = STDOUT; stream <= STDERR; stream++)
		if (job->fd[stream])
			forward_output(job, stream);
	if (job->fd[STDIN_FILENO])
		close_stream(job, STDIN_FILENO);
	job->pid = 0;
	tell(EXITED, job->id, &status, sizeof(status));
}

static void reap(int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		err(1, "signalfd");
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
			if (job->pid == pid)
				finish(job, status);
}

static void serve_once(int signals)
{
	struct pollfd fds[2 + 3 * MAX_JOBS];
	struct job *owner[2 + 3 * MAX_JOBS];
	int count = 0;

	fds[count++] = (struct pollfd){ .fd = port, .events = POLLIN };
	fds[count++] = (struct pollfd){ .fd = signals, .events = POLLIN };
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		int has_input = job->input_length || job->input_ended;

		for (int i = 0; i < 3; i++) {
			if (!job->fd[i] || (i == STDIN_FILENO && !has_input))
				continue;
			owner[count] = job;
			fds[count].fd = job->fd[i];
			fds[count++].events = i == STDIN_FILENO ? POLLOUT : POLLIN;
		}
	}
	if (poll(fds, count, -1) < 0)
		return;

	for (int i = 2; i < count; i++) {
		if (!fds[i].revents)
			continue;
		if (fds[i].events == POLLOUT)
			feed_input(owner[i]);
		else if (fds[i].fd == owner[i]->fd[STDOUT])
			forward_output(owner[i], STDOUT);
		else
			forward_output(owner[i], STDERR);
	}
	if (fds[1].revents)
		reap(signals);
	if (fds[0].revents)
		serve_host();
}

int main(int argc, char **argv)
{
	sigset_t child;
	int signals;

	if (argc != 2)
		errx(2, "usage: agent PORT");
	port = open(argv[1], O_RDWR | O_CLOEXEC);
	if (port < 0)
		err(1, "%s", argv[1]);

	/* SIGPIPE needs no care: process 1 gets only the signals it asks for. */
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	signals = signalfd(-1, &child, SFD_CLOEXEC);
	if (signals < 0)
		err(1, "signalfd");

	tell(READY, 0, "", 0);
	for (;;)
		serve_once(signals);
}
