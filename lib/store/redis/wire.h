/* SPDX-License-Identifier: MIT */
/* The bytes of one TCP connection, in the clear or under TLS. Nothing blocks or raises SIGPIPE. */
#ifndef STORE_REDIS_WIRE_H
#define STORE_REDIS_WIRE_H

#include "store/redis/addresses.h"
#include "store/redis/tls.h"

struct wire {
	int fd; /* or -1 */
	struct tls_session *session;
	uint64_t sent; /* into the socket */
};

/* It becomes writable when wire_connected() can tell. Close it after a failure too. */
int wire_connect(struct wire *wire, const union address *address);
/* With `tls`, a handshake follows. */
int wire_connected(struct wire *wire, struct tls *tls, const char *host);
/* To abort drops the unsent bytes, so that a write that was given up does not land much later. */
void wire_close(struct wire *wire, bool abort);

/* The errors are those of tls.h. Under TLS, only -EAGAIN shows that nothing is left to receive. */
int wire_shake_hands(struct wire *wire);
ssize_t wire_receive(struct wire *wire, const struct iovec parts[2]);
/* Gives the number of bytes that it has taken, which may be 0. */
ssize_t wire_send(struct wire *wire, struct iovec *parts, size_t count);

/* Whether it holds bytes for wire_send() to pass on, once the socket is writable. */
bool wire_has_output(const struct wire *wire);
/* The bytes in the socket that the other side has yet to acknowledge. */
uint64_t wire_backlog(const struct wire *wire);

#endif
