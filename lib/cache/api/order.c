// SPDX-License-Identifier: MIT
/* <vramp/page.h> and <vramp/pass.h>: the order of use, as it is given or learnt from passes. */
#include <vramp/pass.h>

#include "cache/api/api.h"

static int count_keys(const size_t *step_sizes, size_t steps, size_t *count)
{
	*count = step_sizes ? 0 : steps;
	for (size_t step = 0; step_sizes && step < steps; step++) {
		if (__builtin_add_overflow(*count, step_sizes[step], count))
			return fail(E2BIG, "the sizes of the steps overflow");
	}
	return 0;
}

int vramp_set_order(struct vramp_cache *cache, const struct vramp_key *keys,
		    const size_t *step_sizes, size_t steps)
{
	size_t count;
	SCOPED_CALL(call);
	int ret = count_keys(step_sizes, steps, &count);

	ret = ret ?: call_enter(&call, cache) ?: call_list(&call, keys, count);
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

/* Prefetches under way may have forced the kept pages apart, and pins would stay there. */
static void lay_out_for_pins(struct vramp_cache *cache)
{
	struct wait wait = { .excuse = EXCUSE_NONE, .deadline = cache_deadline(cache, 0) };

	if (cache->order && cache->order->is_cramped) {
		loads_drain(cache, &wait);
		order_refresh(cache);
	}
}

int vramp_order_keeps(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		      uint8_t *kept)
{
	SCOPED_CALL(call);
	int ret = check_place(kept || !count, "the answers");

	ret = ret ?: call_enter_order(&call, cache);
	if (ret)
		return ret;
	lay_out_for_pins(cache);
	ret = call_list(&call, keys, count);
	for (size_t i = 0; !ret && i < count; i++)
		kept[i] = device_tier(cache)->slots[call.pages[i]].role == ROLE_KEPT &&
			  cache->pages[call.pages[i]].position != NO_POSITION &&
			  !cache->order->is_cramped;
	return ret;
}

static int check_model(uint32_t model)
{
	if (model >= VRAMP_MAX_MODELS)
		return fail(E2BIG, "models are numbered from 0 to %d, and not %u",
			    VRAMP_MAX_MODELS - 1, model);
	return 0;
}

int vramp_pass_expect(struct vramp_cache *cache, uint32_t model, const struct vramp_key *keys,
		      const size_t *step_sizes, size_t steps)
{
	size_t count = 0;
	SCOPED_CALL(call);
	int ret = check_model(model) ?: count_keys(step_sizes, steps, &count);

	ret = ret ?: call_enter(&call, cache) ?: call_list(&call, keys, count);
	if (ret || !cache->follows_order)
		return ret;
	return learn_expect(cache, model, call.pages, count, step_sizes, steps);
}

int vramp_pass_begin(struct vramp_cache *cache, uint32_t model, uint32_t *change)
{
	SCOPED_CALL(call);
	int ret = check_model(model);

	if (ret)
		return ret;
	ret = call_enter(&call, cache);
	if (!ret && cache->follows_order) {
		cache_settle(cache); /* or the last phase's pages might seem to be in use */
		ret = learn_begin_pass(cache, model);
	}
	if (ret >= 0 && cache->phases.company.is_present)
		order_prefetch(cache);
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

int vramp_pass_widen(struct vramp_cache *cache, uint64_t most_bytes)
{
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	cache->widest_window = most_bytes;
	return cache_leave(cache, 0);
}
