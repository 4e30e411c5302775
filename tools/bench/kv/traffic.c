// SPDX-License-Identifier: MIT
/*
 * Conversations that share system prompts. A request needs the blocks of a prefix: it reads those
 * that some tier has, and writes the rest. A block's bytes follow from its key, in any run.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/bench/kv/blocks.h"
#include "tools/bench/kv/kv.h"
#include "tools/bench/workload.h"
#include "tools/command.h"
#include "tools/units.h"

#define PROMPTS 8
#define PROMPT_BLOCKS 8
#define CONVERSATIONS 62
#define CONVERSATION_BLOCKS 32
#define LONGEST (PROMPT_BLOCKS + CONVERSATION_BLOCKS)
#define WORKING_SET (PROMPTS * PROMPT_BLOCKS + CONVERSATIONS * CONVERSATION_BLOCKS)
/* Each of the two budgets is this share of the working set. */
#define BUDGET_DIVISOR 8
/* One request in so many ends its conversation, and another takes its place. */
#define TURNOVER 16
#define DEFAULT_SECONDS 5
#define QUICK_SECONDS 0.3

struct traffic {
	struct vramp_device *device;
	struct vramp_cache *cache;
	uint64_t stream;
	uint64_t block_bytes;
	char *expected, *found;
	uint64_t draws;
	uint64_t generations[CONVERSATIONS];
	uint64_t verified, written;
};

static uint64_t draw(struct traffic *traffic, uint64_t bound)
{
	uint64_t value;

	fill_noise(&value, traffic->draws++ * sizeof(value), sizeof(value));
	return value % bound;
}

/* Each key is a hash of the one before it, and of its own block's tokens. */
static void chain_keys(const struct traffic *traffic, uint64_t conversation,
		       struct vramp_key keys[LONGEST])
{
	struct vramp_key key = { traffic->block_bytes, conversation % PROMPTS };

	for (size_t i = 0; i < LONGEST; i++) {
		uint64_t link[] = { key.high, key.low, conversation,
				    traffic->generations[conversation] };

		key = keys[i] =
			vramp_key_from(link, i < PROMPT_BLOCKS ? sizeof(key) : sizeof(link));
	}
}

static void make_block(struct traffic *traffic, struct vramp_key key)
{
	fill_noise(traffic->expected, align_down(key.low / 2, sizeof(uint64_t)),
		   traffic->block_bytes);
}

static uint64_t submit_block(struct traffic *traffic, __typeof__(vramp_put) *submit,
			     struct vramp_key key, char *memory)
{
	struct vramp_span span = { (uintptr_t)memory, 0, traffic->block_bytes, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key, &span, 1, sizeof(span), 0, NULL };
	struct vramp_transfer_options options = {
		.size = sizeof(options),
		.flags = submit == vramp_put ? VRAMP_PAGE_DISCARDABLE : 0,
		.stream = VRAMP_NO_STREAM,
	};
	uint64_t ticket;

	check(submit(traffic->cache, &item, 1, sizeof(item), &options, &ticket));
	return ticket;
}

static int acquire(struct traffic *traffic, struct vramp_key key, uint32_t flags, uint64_t *lease,
		   uint64_t *address)
{
	struct vramp_acquire_options options = { .size = sizeof(options),
						 .flags = flags,
						 .stream = traffic->stream };

	return vramp_acquire(traffic->cache, &key, 1, &options, lease, address);
}

static void write_block(struct traffic *traffic, struct vramp_key key, bool by_lease)
{
	struct vramp_page_options options = { .size = sizeof(options),
					      .flags = VRAMP_PAGE_DISCARDABLE };
	uint64_t lease, address;

	make_block(traffic, key);
	traffic->written++;
	if (!by_lease) {
		finish_ticket(traffic->cache,
			      submit_block(traffic, vramp_put, key, traffic->expected), NULL);
		return;
	}
	check(vramp_create(traffic->cache, key, traffic->block_bytes, &options));
	check(acquire(traffic, key, VRAMP_ACQUIRE_WRITE, &lease, &address));
	check(vramp_stream_write(traffic->device, traffic->stream, address, traffic->expected,
				 traffic->block_bytes));
	check(vramp_release(traffic->cache, lease));
	check(vramp_seal(traffic->cache, key));
	check(vramp_stream_wait(traffic->device, traffic->stream, 0));
}

/* False for a miss. */
static bool read_block(struct traffic *traffic, struct vramp_key key, bool by_lease)
{
	uint64_t lease, address;
	int32_t status;

	if (by_lease)
		status = acquire(traffic, key, 0, &lease, &address);
	else
		finish_ticket(traffic->cache, submit_block(traffic, vramp_get, key, traffic->found),
			      &status);
	if (status == -ENOENT)
		return false;
	check(status);
	if (by_lease) {
		check(vramp_stream_read(traffic->device, traffic->stream, traffic->found, address,
					traffic->block_bytes));
		check(vramp_release(traffic->cache, lease));
		check(vramp_stream_wait(traffic->device, traffic->stream, 0));
	}
	make_block(traffic, key);
	if (memcmp(traffic->found, traffic->expected, traffic->block_bytes) != 0)
		exit(failure("the block %s came back with wrong bytes", format_key(key).text));
	traffic->verified++;
	return true;
}

/* A get with no spans, which also makes a server's pages known to the cache. */
static void ask_for(struct traffic *traffic, const struct vramp_key *keys, size_t count,
		    int32_t *statuses)
{
	struct vramp_transfer_options options = { .size = sizeof(options),
						  .stream = VRAMP_NO_STREAM };
	struct vramp_item items[LONGEST];
	uint64_t ticket;

	for (size_t i = 0; i < count; i++)
		items[i] = (struct vramp_item){ .key = keys[i] };
	check(vramp_get(traffic->cache, items, count, sizeof(*items), &options, &ticket));
	finish_ticket(traffic->cache, ticket, statuses);
}

static void forget_from(struct traffic *traffic, uint64_t conversation, size_t first)
{
	struct vramp_key keys[LONGEST];

	chain_keys(traffic, conversation, keys);
	for (size_t i = first; i < LONGEST; i++) {
		int ret = vramp_forget(traffic->cache, &keys[i], 1);

		check(ret == -ENOENT ? 0 : ret);
	}
}

static void serve_request(struct traffic *traffic)
{
	/* The lesser of two draws, so that some conversations are busier than others. */
	uint64_t one = draw(traffic, CONVERSATIONS), other = draw(traffic, CONVERSATIONS);
	uint64_t conversation = min_u64(one, other);
	size_t count = PROMPT_BLOCKS + 1 + draw(traffic, CONVERSATION_BLOCKS);
	bool by_lease = draw(traffic, 2);
	struct vramp_key keys[LONGEST];
	int32_t statuses[LONGEST];

	chain_keys(traffic, conversation, keys);
	ask_for(traffic, keys, count, statuses);
	for (size_t i = 0; i < count; i++) {
		if (statuses[i] || !read_block(traffic, keys[i], by_lease))
			write_block(traffic, keys[i], by_lease);
	}
	if (draw(traffic, TURNOVER))
		return;
	forget_from(traffic, conversation, PROMPT_BLOCKS);
	traffic->generations[conversation]++;
}

static void report(struct bench *bench, struct traffic *traffic, double seconds)
{
	struct result *result = bench_result(bench, "traffic, read and written");
	uint64_t bytes = WORKING_SET * traffic->block_bytes;
	struct vramp_stats stats = { .size = sizeof(stats) };

	check(vramp_stats(traffic->cache, &stats));
	result->unit = UNIT_BYTES_PER_SECOND;
	result->value =
		(double)((traffic->verified + traffic->written) * traffic->block_bytes) / seconds;
	result_note(result,
		    "a working set of %s, and two budgets of %s; %" PRIu64 " blocks written",
		    format_size(bytes).text, format_size(bytes / BUDGET_DIVISOR).text,
		    traffic->written);
	result = bench_result(bench, "blocks verified");
	result->unit = UNIT_COUNT;
	result->value = (double)traffic->verified;
	result = bench_result(bench, "blocks read from the store");
	result->unit = UNIT_COUNT;
	result->value = (double)stats.store_hits;
}

void kv_traffic(struct bench *bench, const char *store)
{
	struct traffic traffic = { .device = bench->device,
				   .block_bytes = bench->quick ? 8 * KIB : 256 * KIB };
	uint64_t bytes = WORKING_SET * traffic.block_bytes;
	struct vramp_cache_options options = { .size = sizeof(options),
					       .device_budget = bytes / BUDGET_DIVISOR,
					       .host_budget = bytes / BUDGET_DIVISOR,
					       .store = store,
					       .store_namespace = KV_NAMESPACE,
					       .store_budget = 2 * bytes };
	double seconds = bench->quick ? QUICK_SECONDS : DEFAULT_SECONDS, start;

	check(vramp_cache_open(bench->device, &options, &traffic.cache));
	check(vramp_stream_create(bench->device, &traffic.stream));
	traffic.expected = must(malloc(traffic.block_bytes));
	traffic.found = must(malloc(traffic.block_bytes));
	seconds = bench->seconds ? (double)bench->seconds : seconds;
	start = seconds_now();
	do
		serve_request(&traffic);
	while (seconds_now() - start < seconds);
	check(vramp_flush(traffic.cache, 0));
	report(bench, &traffic, seconds_now() - start);

	/* A server has no budget of ours that would evict them. */
	for (uint64_t i = 0; strstr(store, "://") && i < CONVERSATIONS; i++)
		forget_from(&traffic, i, 0);
	check(vramp_cache_close(traffic.cache));
	check(vramp_stream_destroy(bench->device, traffic.stream));
	free(traffic.expected);
	free(traffic.found);
}
