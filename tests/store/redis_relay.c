// SPDX-License-Identifier: MIT
#include "tests/store/redis_relay.h"

#include <stdio.h>
#include <sys/socket.h>

#define STEPS_PER_SECOND 100
#define BUFFER_BYTES (64 * KIB)

/* One direction of a connection. */
struct pump {
	struct relay *relay;
	int from, to;
	const _Atomic uint64_t *rate;
	bool records;
	pthread_t thread;
	struct pump *next;
};

static void *run_pump(void *argument)
{
	struct pump *pump = argument;
	char bytes[BUFFER_BYTES];

	while (!pump->relay->stopping) {
		uint64_t rate = *pump->rate;
		size_t step = rate ? rate / STEPS_PER_SECOND + 1 : sizeof(bytes);
		ssize_t got = recv(pump->from, bytes, min_u64(step, sizeof(bytes)), 0);

		if (got <= 0 || send(pump->to, bytes, got, MSG_NOSIGNAL) != got)
			break;
		if (pump->records)
			memcpy(pump->relay->first_bytes, bytes,
			       min_u64(got, sizeof(pump->relay->first_bytes)));
		pump->records = false;
		if (rate)
			usleep(got * 1000000 / rate);
	}
	shutdown(pump->to, SHUT_RDWR);
	return NULL;
}

static void add_pump(struct pump model)
{
	struct pump *pump = malloc(sizeof(*pump));

	if (!pump)
		abort();
	*pump = model;
	pump->next = model.relay->pumps;
	model.relay->pumps = pump;
	if (pthread_create(&pump->thread, NULL, run_pump, pump))
		abort();
}

static void *accept_all(void *argument)
{
	struct relay *relay = argument;
	int near;

	while ((near = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
		int far = connect_loopback(relay->target);

		if (far < 0) {
			close(near);
			continue;
		}
		add_pump((struct pump){ relay, near, far, &relay->up,
					.records = !relay->connections++ });
		add_pump((struct pump){ relay, far, near, .rate = &relay->down });
	}
	return NULL;
}

void relay_start(struct relay *relay, int target)
{
	*relay = (struct relay){ .target = target };
	relay->listener = bind_loopback(&relay->port);
	/* Or the kernel might let it swallow megabytes, which no client can tell from a stall. */
	setsockopt(relay->listener, SOL_SOCKET, SO_RCVBUF, &(int){ BUFFER_BYTES }, sizeof(int));
	assert_return_code(listen(relay->listener, 16), errno);
	snprintf(relay->url, sizeof(relay->url), "redis://127.0.0.1:%d", relay->port);
	assert_int_equal(pthread_create(&relay->thread, NULL, accept_all, relay), 0);
}

void relay_stop(struct relay *relay)
{
	struct pump *pump;

	if (!relay->port || atomic_exchange(&relay->stopping, true))
		return;
	shutdown(relay->listener, SHUT_RDWR);
	pthread_join(relay->thread, NULL);
	close(relay->listener);
	for (pump = relay->pumps; pump; pump = pump->next)
		shutdown(pump->from, SHUT_RDWR);
	for (pump = relay->pumps; pump; pump = pump->next)
		pthread_join(pump->thread, NULL);
	while ((pump = relay->pumps)) {
		relay->pumps = pump->next;
		close(pump->from);
		free(pump);
	}
}
