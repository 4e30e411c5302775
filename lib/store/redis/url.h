/* SPDX-License-Identifier: MIT */
/* redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or rediss://...[?OPTION=VALUE&...] for TLS. */
#ifndef STORE_REDIS_URL_H
#define STORE_REDIS_URL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOST_MAX 255
#define URL_TEXT_MAX 4096

struct endpoint {
	char host[HOST_MAX + 1]; /* an IPv6 address has no brackets */
	uint16_t port;
};

/* Decoded. A zero follows it, and a user or a password may hold more. */
struct url_text {
	char bytes[URL_TEXT_MAX + 1];
	size_t length;
};

/* The texts have the names of their options, less "ssl_". */
struct url_tls {
	bool wanted;
	bool trusts_anyone, trusts_any_name;
	struct url_text ca_certs, ca_path, certfile, keyfile, password;
};

struct url {
	struct endpoint endpoint;
	struct url_text user, password;
	uint32_t database;
	struct url_tls tls;
};

/* No message quotes the text: in a mistyped URL, any part may be the password. */
int url_parse(const char *text, struct url *url);

/* False if the host is empty, too long or not made as a name or an address is. */
bool endpoint_set(struct endpoint *endpoint, const char *host, size_t length, long long port);
bool host_is_address(const char *host);

#endif
