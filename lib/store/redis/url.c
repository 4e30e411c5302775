// SPDX-License-Identifier: MIT
#include "store/redis/url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

#define DEFAULT_PORT 6379
#define DIGITS "0123456789"
#define HOST_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_:"

#define malformed(what)                                                                            \
	fail(EINVAL, "the store's URL " what                                                       \
		     "; its form is redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]")

bool endpoint_set(struct endpoint *endpoint, const char *host, size_t length, long long port)
{
	if (!length || length > HOST_MAX || strspn(host, HOST_CHARACTERS) < length || port < 1 ||
	    port > UINT16_MAX)
		return false;
	memcpy(endpoint->host, host, length);
	endpoint->host[length] = '\0';
	endpoint->port = port;
	return true;
}

bool host_is_address(const char *host)
{
	struct in6_addr number;

	return inet_pton(strchr(host, ':') ? AF_INET6 : AF_INET, host, &number);
}

/* `plus` is what a + stands for. */
static int decode(const char *text, const char *end, char plus, struct url_text *result)
{
	for (result->length = 0; text < end; result->length++) {
		char byte = *text++;

		if (result->length == URL_TEXT_MAX)
			return fail(E2BIG,
				    "the store's user, password or option is longer than %d bytes",
				    URL_TEXT_MAX);
		if (byte == '+') {
			byte = plus;
		} else if (byte == '%') {
			if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
				return fail(EINVAL, "the store's URL has a %% with no two hex "
						    "digits after it; write a %% as %%25");
			byte = (char)strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16);
			text += 2;
		}
		result->bytes[result->length] = byte;
	}
	result->bytes[result->length] = '\0';
	return 0;
}

/* With no colon it is all password, as redis-cli takes it. */
static int parse_credentials(const char *text, const char *end, struct url *url)
{
	const char *colon = memchr(text, ':', end - text);
	int ret = colon ? decode(text, colon, '+', &url->user) : 0;

	return ret ? ret : decode(colon ? colon + 1 : text, end, '+', &url->password);
}

/* Moves past the digits. -1 if there are none, or too many. */
static long long take_number(const char **text)
{
	const char *start = *text;
	size_t digits = strspn(start, DIGITS);

	*text += digits;
	return digits && digits < 10 ? strtoll(start, NULL, 10) : -1;
}

/* The names and the values are those of redis-py. */
static int set_option(struct url_tls *tls, const char *name, const struct url_text *value)
{
	const struct {
		const char *name;
		struct url_text *text;
		bool *waived;
		const char *yes, *no;
	} options[] = {
		{ "ssl_ca_certs=", .text = &tls->ca_certs },
		{ "ssl_ca_path=", .text = &tls->ca_path },
		{ "ssl_certfile=", .text = &tls->certfile },
		{ "ssl_keyfile=", .text = &tls->keyfile },
		{ "ssl_password=", .text = &tls->password },
		{ "ssl_cert_reqs=", NULL, &tls->trusts_anyone, "required", "none" },
		{ "ssl_check_hostname=", NULL, &tls->trusts_any_name, "true", "false" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if (strncmp(name, options[i].name, strlen(options[i].name)) != 0)
			continue;
		if (!value->length || strlen(value->bytes) != value->length)
			return fail(EINVAL, "the store's URL has no valid value after %s",
				    options[i].name);
		if (options[i].text) {
			*options[i].text = *value;
			return 0;
		}
		*options[i].waived = !strcasecmp(value->bytes, options[i].no);
		if (*options[i].waived || !strcasecmp(value->bytes, options[i].yes))
			return 0;
		return fail(EINVAL, "the store's URL needs %s or %s after %s", options[i].yes,
			    options[i].no, options[i].name);
	}
	return fail(EINVAL, "the store's URL has options other than ssl_ca_certs, ssl_ca_path, "
			    "ssl_certfile, ssl_keyfile, ssl_password, ssl_cert_reqs and "
			    "ssl_check_hostname, each with a value");
}

/* From the ? on. */
static int parse_options(const char *text, struct url_tls *tls)
{
	struct url_text value;
	int ret = 0;

	while (!ret && *text) {
		const char *name = text + 1, *equals = name + strcspn(name, "=&");

		text = name + strcspn(name, "&");
		ret = decode(equals + (equals < text), text, ' ', &value)
			      ?: set_option(tls, name, &value);
	}
	explicit_bzero(&value, sizeof(value));
	if (!ret && !tls->certfile.length && (tls->keyfile.length || tls->password.length))
		return fail(EINVAL, "the store's URL has options for a key, but no ssl_certfile");
	return ret;
}

static int parse_place(const char *text, struct url *url)
{
	bool bracketed = *text == '[';
	const char *host = text + bracketed;
	size_t length = strcspn(host, bracketed ? "]" : ":/?#");
	long long port = DEFAULT_PORT, database = 0;

	if (bracketed && !host[length])
		return malformed("has a [ with no ]");
	text = host + length + bracketed;
	if (*text == ':') {
		text++;
		port = take_number(&text);
	}
	if (port < 1 || port > UINT16_MAX)
		return malformed("has a port that is not from 1 to 65535");
	if (!endpoint_set(&url->endpoint, host, length, port))
		return malformed("has no valid host");
	if (*text == '/' && *++text && *text != '?')
		database = take_number(&text);
	if (database < 0)
		return malformed("has a database that is not a number");
	url->database = database;
	if (*text == '?' && url->tls.wanted)
		return parse_options(text, &url->tls);
	if (*text == '?')
		return malformed("has options, which only rediss:// takes");
	return *text ? malformed("has other text at its end") : 0;
}

int url_parse(const char *text, struct url *url)
{
	const char *start = strstr(text, "://") + strlen("://");
	const char *options = strstr(start, "?ssl_") ?: start + strlen(start);
	/* The last one before them, so that a password's own @ or / never passes for a host. */
	const char *at = memrchr(start, '@', options - start);
	int ret;

	memset(url, 0, sizeof(*url));
	url->tls.wanted = !strncasecmp(text, "rediss:", strlen("rediss:")) ||
			  !strncasecmp(text, "valkeys:", strlen("valkeys:"));
	ret = at ? parse_credentials(start, at, url) : 0;
	return ret ? ret : parse_place(at ? at + 1 : start, url);
}
