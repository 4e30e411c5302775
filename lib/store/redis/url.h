/* SPDX-License-Identifier: MIT */
/* redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] */
#ifndef STORE_REDIS_URL_H
#define STORE_REDIS_URL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOST_MAX 255
#define CREDENTIAL_MAX 4096

struct endpoint {
	char host[HOST_MAX + 1]; /* an IPv6 address has no brackets */
	uint16_t port;
};

struct credential {
	char bytes[CREDENTIAL_MAX];
	size_t length;
};

struct url {
	struct endpoint endpoint;
	struct credential user, password;
	uint32_t database;
};

/* No message quotes the text: in a mistyped URL, any part may be the password. */
int url_parse(const char *text, struct url *url);

/* False if the host is empty, too long or not made as a name or an address is. */
bool endpoint_set(struct endpoint *endpoint, const char *host, size_t length, long long port);

#endif
