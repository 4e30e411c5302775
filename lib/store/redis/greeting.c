// SPDX-License-Identifier: MIT
#include "store/redis/greeting.h"

#include "base/error.h"

void greeting_compose(struct exchange *greeting, const struct url *url)
{
	if (url->user.length)
		exchange_add(greeting, "AUTH %b %b", url->user.bytes, url->user.length,
			     url->password.bytes, url->password.length);
	else if (url->password.length)
		exchange_add(greeting, "AUTH %b", url->password.bytes, url->password.length);
	if (url->database)
		exchange_add(greeting, "SELECT %u", url->database);
	exchange_add(greeting, "PING");
}

int greeting_judge(struct exchange *greeting, const struct url *url)
{
	if (exchange_refused(greeting, "ERR max number of clients"))
		return fail(EHOSTDOWN, "it has too many clients");
	if (exchange_refused(greeting, "DENIED"))
		return fail(EACCES, "it is in protected mode; give it a password");
	/* Its own words might repeat the password. */
	if ((url->user.length || url->password.length) && !greeting->blame)
		return fail(EACCES, "it refused the user or the password, or has none set");
	if (exchange_refused(greeting, "NOAUTH"))
		return fail(EACCES, "it wants a password, as in redis://:PASSWORD@HOST");
	if (exchange_hindrance(greeting) == HINDERS_ALL)
		return exchange_explain(greeting, EHOSTDOWN);
	/* PING is refused for much that bars no read: a disk that fails, or a user's rights. */
	if (greeting->blame == greeting->commands - 1)
		return 0;
	exchange_explain(greeting, EINVAL);
	return fail(EINVAL, "cannot use database %u: %s", url->database, vramp_error_message());
}
