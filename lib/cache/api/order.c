// SPDX-License-Identifier: MIT
/* <vramp/page.h> and <vramp/pass.h>: the order of use, as it is given or learnt from passes. */
#include <vramp/pass.h>

#include "cache/api/api.h"

int vramp_set_order(struct vramp_cache *cache, const struct vramp_key *keys,
		    const size_t *step_sizes, size_t steps)
{
	size_t count = step_sizes ? 0 : steps;
	SCOPED_CALL(call);
	int ret;

	for (size_t step = 0; step_sizes && step < steps; step++) {
		if (__builtin_add_overflow(count, step_sizes[step], &count))
			return fail(E2BIG, "the sizes of the steps overflow");
	}
	ret = call_enter(&call, cache) ?: call_list(&call, keys, count);
	if (ret || !cache->follows_order)
		return ret;
	return order_replace(cache, call.pages, count, step_sizes, steps);
}

int call_enter_order(struct call *call, struct vramp_cache *cache)
{
	int ret = call_enter(call, cache);

	if (!ret) {
		cache_settle(cache);
		order_refresh(cache);
	}
	return ret;
}

int vramp_order_info(struct vramp_cache *cache, struct vramp_order_info *info)
{
	static const struct vramp_order_info none;
	SCOPED_CALL(call);

	return call_enter_order(&call, cache)
		       ?: abi_write(info, cache->order ? &cache->order->info : &none, sizeof(none));
}

int vramp_order_keeps(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		      uint8_t *kept)
{
	SCOPED_CALL(call);
	int ret = check_place(kept || !count, "the answers");

	ret = ret ?: call_enter_order(&call, cache) ?: call_list(&call, keys, count);
	for (size_t i = 0; !ret && i < count; i++)
		kept[i] = device_tier(cache)->slots[call.pages[i]].role == ROLE_KEPT;
	return ret;
}

int vramp_pass_begin(struct vramp_cache *cache, uint32_t model, uint32_t *change)
{
	SCOPED_CALL(call);
	int ret;

	if (model >= VRAMP_MAX_MODELS)
		return fail(E2BIG, "models are numbered from 0 to %d, and not %u",
			    VRAMP_MAX_MODELS - 1, model);
	ret = call_enter(&call, cache) ?: cache->follows_order ? learn_begin_pass(cache, model) : 0;
	if (ret >= 0 && change)
		*change = ret;
	return ret < 0 ? ret : 0;
}

int vramp_pass_reset(struct vramp_cache *cache)
{
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	learn_reset(cache);
	return cache_leave(cache, 0);
}
