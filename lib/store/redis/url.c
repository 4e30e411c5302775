// SPDX-License-Identifier: MIT
#include "store/redis/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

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

static int decode(const char *text, const char *end, struct credential *credential)
{
	while (text < end) {
		char byte = *text++;

		if (credential->length == CREDENTIAL_MAX)
			return fail(E2BIG, "the store's user or password is longer than %d bytes",
				    CREDENTIAL_MAX);
		if (byte == '%') {
			if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
				return fail(EINVAL, "the store's user or password has a %% with no "
						    "two hex digits after it; write a %% as %%25");
			byte = (char)strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16);
			text += 2;
		}
		credential->bytes[credential->length++] = byte;
	}
	return 0;
}

/* With no colon it is all password, as redis-cli takes it. */
static int parse_credentials(const char *text, const char *end, struct url *url)
{
	const char *colon = memchr(text, ':', end - text);
	int ret = colon ? decode(text, colon, &url->user) : 0;

	return ret ? ret : decode(colon ? colon + 1 : text, end, &url->password);
}

/* Moves past the digits. -1 if there are none, or too many. */
static long long take_number(const char **text)
{
	const char *start = *text;
	size_t digits = strspn(start, DIGITS);

	*text += digits;
	return digits && digits < 10 ? strtoll(start, NULL, 10) : -1;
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
	return *text ? malformed("has options or other text at its end") : 0;
}

int url_parse(const char *text, struct url *url)
{
	const char *start = strstr(text, "://") + strlen("://");
	/* The last one, so that a password's own @ or / never passes for a host. */
	const char *at = strrchr(start, '@');
	int ret;

	memset(url, 0, sizeof(*url));
	ret = at ? parse_credentials(start, at, url) : 0;
	return ret ? ret : parse_place(at ? at + 1 : start, url);
}
