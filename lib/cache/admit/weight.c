// SPDX-License-Identifier: MIT
/* The loads of programs. */
#include <inttypes.h>
#include <stdlib.h>

#include "cache/admit/admit.h"

int weight_find(struct vramp_cache *cache, const struct expected_page *expected, uint32_t *page)
{
	int ret = pages_find(cache, &expected->key, 1, page);

	if (ret)
		return fail(-ret, "the weight '%s': %s", expected->name, vramp_error_message());
	if (page_bytes(cache, *page) != expected->bytes)
		return fail(EINVAL,
			    "the weight '%s' has %" PRIu64 " bytes in the graph, and %" PRIu64
			    " in its page",
			    expected->name, expected->bytes, page_bytes(cache, *page));
	if (!written_of(cache, *page))
		return 0;
	if (!written_is_sealed(written_of(cache, *page)))
		return fail(EINVAL, "the weight '%s' could still be written: seal its page",
			    expected->name);
	return written_check_bytes(cache, written_of(cache, *page));
}

/*
 * A loop that does not fit the host tier would miss every time. Kept pages do not evict each other,
 * so those that came first stay. The pages of an order have its roles.
 */
static void set_host_role(struct vramp_cache *cache, uint32_t page, enum role role)
{
	if (cache->pages[page].position == NO_POSITION &&
	    host_tier(cache)->slots[page].role != role)
		tier_set_role(host_tier(cache), page, role);
}

void weights_release_copies(struct workspace *workspace)
{
	for (size_t i = 0; i < workspace->weight_count; i++) {
		const struct expected_page *expected = &workspace->weights[i].page;
		uint32_t page =
			expected->name ? keys_find(&workspace->cache->keys, expected->key) : NO_ID;

		if (page != NO_ID)
			set_host_role(workspace->cache, page, ROLE_NONE);
	}
}

void weight_finish(struct weight *weight, uint64_t fence, int status)
{
	struct workspace *workspace = weight->workspace;

	weight->state = status ? WEIGHT_NONE : WEIGHT_QUEUED;
	weight->fence = fence;
	if (status && !workspace->failure.code)
		error_save(&workspace->failure, status);
	cache_notify(workspace->cache);
	if (!--workspace->loading && workspace->closed)
		free(workspace);
}

void weights_cancel(struct workspace *workspace)
{
	struct weight *weight;

	STAILQ_FOREACH(weight, &workspace->waiting, link) {
		fence_cancel(workspace->cache, &weight->after);
		weight->state = WEIGHT_NONE;
	}
	STAILQ_INIT(&workspace->waiting);
}

static void load(struct vramp_cache *cache, struct weight *weight)
{
	uint32_t page;
	int ret = weight_find(cache, &weight->page, &page);

	weight->state = WEIGHT_LOADING;
	weight->workspace->loading++;
	if (!ret) {
		set_host_role(cache, page, ROLE_KEPT);
		ret = load_weight(cache, page, weight);
	}
	if (ret)
		weight_finish(weight, 0, ret);
}

bool weights_advance(struct vramp_cache *cache)
{
	struct workspace *workspace;
	struct weight *weight;
	bool waiting = false;

	LIST_FOREACH(workspace, &cache->workspaces, link) {
		while ((weight = STAILQ_FIRST(&workspace->waiting)) && !weight->after.event) {
			STAILQ_REMOVE_HEAD(&workspace->waiting, link);
			load(cache, weight);
		}
		waiting |= weight != NULL;
	}
	return waiting;
}

int weights_start(struct workspace *workspace, const uint32_t *indexes, size_t count)
{
	struct vramp_cache *cache = workspace->cache;
	int ret = count ? fence_after(cache, &workspace->weights[indexes[0]].after, cache->device,
				      workspace->stream, workspace->kind)
			: 0;

	if (ret || !count)
		return ret;
	for (size_t i = 0; i < count; i++) {
		workspace->weights[indexes[i]].state = WEIGHT_WAITING;
		STAILQ_INSERT_TAIL(&workspace->waiting, &workspace->weights[indexes[i]], link);
	}
	weights_advance(cache);
	transfers_start(cache);
	cache_wake(cache);
	return 0;
}
