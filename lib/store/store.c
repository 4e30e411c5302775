// SPDX-License-Identifier: MIT
/* Chooses the kind of store that a location names, and passes each call on to it. */
#include "store/store.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/numbers.h"
#include "store/kind.h"

#ifdef HAVE_HIREDIS
#define SERVER_ADVICE "a server's URL starts with redis://, or with rediss:// for TLS"
#else
#define SERVER_ADVICE "for redis:// URLs, install hiredis and OpenSSL, and build vramp again"
#endif

size_t store_scheme_length(const char *location)
{
	size_t length = strcspn(location, ":/");

	return strncmp(location + length, "://", 3) ? 0 : length;
}

#ifdef HAVE_HIREDIS
static bool names_server(const char *location)
{
	static const char *const starts[] = { "redis://", "rediss://", "valkey://", "valkeys://" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		if (!strncasecmp(location, starts[i], strlen(starts[i])))
			return true;
	}
	return false;
}
#endif

static int open_kind(const struct store_kind *kind, const struct store_options *options,
		     struct store **result)
{
	struct store *store = calloc(1, kind->size);
	int ret;

	if (!store)
		return fail_no_memory();
	*store = (struct store){ kind, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), options->context,
				 options->finished, options->evicted };
	if (store->bell < 0) {
		ret = fail(errno, "cannot make an eventfd for the store: %m");
		free(store);
		return ret;
	}
	ret = kind->open(store, options);
	if (!ret)
		*result = store;
	return ret;
}

int store_open(const struct store_options *options, struct store **store)
{
	if (!*options->location)
		return fail(EINVAL, "the store's location is empty; name a folder or a URL");
	if (!options->name_space || !*options->name_space)
		return fail(EINVAL,
			    "a store needs a namespace, such as the model's name and the rank");
	if (!store_scheme_length(options->location))
		return open_kind(&folder_kind, options, store);
#ifdef HAVE_HIREDIS
	if (names_server(options->location))
		return open_kind(&redis_kind, options, store);
#endif
	/* The rest of a URL may hold a password. */
	return fail(ENOTSUP, "this build of vramp has no kind of store for %.*s:// URLs; %s",
		    (int)store_scheme_length(options->location), options->location, SERVER_ADVICE);
}

void store_give_up_at(struct store *store, uint64_t time)
{
	if (store->kind->give_up_at)
		store->kind->give_up_at(store, time);
}

int store_close(struct store *store, uint64_t deadline)
{
	return store->kind->close(store, deadline);
}

void store_submit(struct store *store, struct store_op *ops)
{
	store->kind->submit(store, ops);
}

int store_peek(struct store *store, struct vramp_key key, struct store_page *page)
{
	return store->kind->peek ? store->kind->peek(store, key, page) : -EAGAIN;
}

void store_info(struct store *store, struct store_info *info)
{
	*info = (struct store_info){ .shared = !store->kind->info };
	if (store->kind->info)
		store->kind->info(store, info);
}
