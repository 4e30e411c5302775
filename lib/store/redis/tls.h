/* SPDX-License-Identifier: MIT */
/*
 * TLS, by OpenSSL. A session reads its socket, but leaves what it has to send in memory: OpenSSL's
 * own writes would raise SIGPIPE, and would have to be repeated with the same bytes.
 */
#ifndef STORE_REDIS_TLS_H
#define STORE_REDIS_TLS_H

#include <sys/uio.h>

#include "store/redis/url.h"

struct tls; /* what the sessions of a store share */
struct tls_session;

/* Reads the files that the URL names. The URL must outlive it. Close it after a failure too. */
int tls_open(const struct url *url, struct tls **result);
void tls_close(struct tls *tls);

int tls_begin(struct tls *tls, int fd, const char *host, struct tls_session **result);
/* Adds the notice of an orderly end to the output. */
void tls_take_leave(struct tls_session *session);
void tls_end(struct tls_session *session);

/*
 * These may all add to the output. -EAGAIN: more must arrive first. -EACCES: one side refused the
 * other's certificate. -EPROTO: they have no TLS in common. -EHOSTDOWN: the connection is lost.
 */
int tls_shake_hands(struct tls_session *session);
/* 0 at the end of the stream. */
ssize_t tls_read(struct tls_session *session, struct iovec target);
/* Gives the number of bytes that it has taken, which is bounded. */
ssize_t tls_write(struct tls_session *session, const struct iovec *parts, size_t count);

struct iovec tls_output(const struct tls_session *session);
void tls_output_sent(struct tls_session *session, size_t bytes);

#endif
