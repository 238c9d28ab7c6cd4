// SPDX-License-Identifier: GPL-2.0
/* Prints the rate of this host's time stamp counter in kHz. An emulated CPU has the same one. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define INTERVAL_US	100000
#define MAX_SKEW_MS	0.02

struct sample {
	double ms;
	unsigned long long ticks;
};

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* A sample is taken again if we lost the CPU between the two clocks. */
static struct sample take_sample(void)
{
	struct sample sample;

	do {
		sample.ms = now_ms();
		sample.ticks = __rdtsc();
	} while (now_ms() - sample.ms > MAX_SKEW_MS);
	return sample;
}

int main(void)
{
	struct sample first = take_sample(), last;

	usleep(INTERVAL_US);
	last = take_sample();
	printf("%.0f\n", (last.ticks - first.ticks) / (last.ms - first.ms));
	return 0;
}
