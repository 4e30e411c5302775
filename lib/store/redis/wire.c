// SPDX-License-Identifier: MIT
#include "store/redis/wire.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"

#define KEEPALIVE_SECONDS 30

#define cannot_connect(error) fail(EHOSTDOWN, "cannot connect: %s", strerror(error))
#define broken() fail(EHOSTDOWN, "the connection broke: %m")

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

int wire_connect(struct wire *wire, const union address *address)
{
	wire->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (wire->fd < 0)
		return cannot_connect(errno);
	set_option(wire->fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(wire->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(wire->fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	if (connect(wire->fd, &address->any, sizeof(*address)) && errno != EINPROGRESS)
		return cannot_connect(errno);
	return 0;
}

int wire_connected(struct wire *wire, struct tls *tls, const char *host)
{
	socklen_t size = sizeof(int);
	int error = 0;

	if (getsockopt(wire->fd, SOL_SOCKET, SO_ERROR, &error, &size))
		error = errno;
	if (error)
		return cannot_connect(error);
	return tls ? tls_begin(tls, wire->fd, host, &wire->session) : 0;
}

/* Leaves the cause of a failure in errno, and the message as it is. */
static ssize_t send_parts(struct wire *wire, struct iovec *parts, size_t count)
{
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = count };
	ssize_t sent = count ? sendmsg(wire->fd, &message, MSG_NOSIGNAL) : 0;

	if (sent < 0)
		return errno == EAGAIN ? 0 : -1;
	wire->sent += sent;
	return sent;
}

static bool send_output(struct wire *wire)
{
	struct iovec output = tls_output(wire->session);
	ssize_t sent = send_parts(wire, &output, output.iov_len > 0);

	if (sent > 0)
		tls_output_sent(wire->session, sent);
	return sent >= 0;
}

/* A forked child may share the socket, so closing the descriptor would not end the connection. */
void wire_close(struct wire *wire, bool abort)
{
	if (wire->session && !abort) {
		tls_take_leave(wire->session);
		send_output(wire);
	}
	tls_end(wire->session);
	if (wire->fd >= 0) {
		if (!abort ||
		    connect(wire->fd, &(struct sockaddr){ AF_UNSPEC }, sizeof(struct sockaddr)))
			shutdown(wire->fd, SHUT_RDWR);
		close(wire->fd);
	}
	*wire = (struct wire){ .fd = -1 };
}

/* If the other side has hung up, the next read tells why. */
int wire_shake_hands(struct wire *wire)
{
	int ret = wire->session ? tls_shake_hands(wire->session) : 0;

	if (wire->session)
		send_output(wire);
	return ret;
}

ssize_t wire_receive(struct wire *wire, const struct iovec parts[2])
{
	ssize_t got;

	if (wire->session) {
		got = tls_read(wire->session, parts[!parts[0].iov_len]);
	} else {
		got = readv(wire->fd, parts, 2);
		if (got < 0)
			return errno == EAGAIN ? -EAGAIN : broken();
	}
	return got ?: fail(EHOSTDOWN, "it closed the connection");
}

ssize_t wire_send(struct wire *wire, struct iovec *parts, size_t count)
{
	ssize_t taken;

	if (!wire->session) {
		taken = send_parts(wire, parts, count);
		return taken < 0 ? broken() : taken;
	}
	if (!send_output(wire))
		return broken();
	if (wire_has_output(wire))
		return 0;
	taken = tls_write(wire->session, parts, count);
	return taken < 0 || send_output(wire) ? taken : broken();
}

bool wire_has_output(const struct wire *wire)
{
	return wire->session && tls_output(wire->session).iov_len;
}

uint64_t wire_backlog(const struct wire *wire)
{
	int bytes;

	return ioctl(wire->fd, SIOCOUTQ, &bytes) ? 0 : min_u64(bytes, wire->sent);
}
