// SPDX-License-Identifier: MIT
/* Faults in reading checkpoints, traces and status files, in scratch files, and in replays. */
#include <jansson.h>

#include "tests/model/fixture.h"
#include "tests/sweep/stage.h"

#define SNAPSHOT "hub/models--some--model/snapshots/abc/"
#define REQUESTS 300

static struct {
	struct vramp_model *model;
	struct vramp_trace *trace;
	struct vramp_status *status;
	struct vramp_replay *replay;
	struct vramp_file *scratch;
} held;

static void close_all(void)
{
	vramp_model_close(held.model);
	vramp_trace_close(held.trace);
	vramp_status_close(held.status);
	vramp_replay_close(held.replay);
	vramp_file_close(held.scratch);
	memset(&held, 0, sizeof(held));
	stage_close();
}

static void write_gguf(const char *path)
{
	static const char bytes[96] = "GGUF\3\0\0\0"
				      "\1\0\0\0\0\0\0\0" /* tensors */
				      "\0\0\0\0\0\0\0\0" /* keys */
				      "\1\0\0\0\0\0\0\0w"
				      "\1\0\0\0\1"; /* one dimension of one float, at 0 */

	write_bytes(path, bytes, sizeof(bytes));
}

static int write_files(void **state)
{
	json_set_alloc_funcs(malloc, free); /* which are the wrappers here */
	setenv("HF_HUB_CACHE", "hub", 1);
	write_text("hub/models--some--model/refs/main", "abc");
	write_shard(SNAPSHOT "a.safetensors", "a");
	write_shard(SNAPSHOT "b.safetensors", "b");
	write_json(SNAPSHOT "model.safetensors.index.json",
		   "{'weight_map':{'a':'a.safetensors','b':'b.safetensors'}}");
	write_shard("parts/m-00001-of-00002.safetensors", "a");
	write_shard("parts/m-00002-of-00002.safetensors", "b");
	write_gguf("one/m.gguf");
	return stage_setup(state);
}

static void read_model(const char *path, uint64_t tensors, const char *name)
{
	struct vramp_model_info info = { .size = sizeof(info) };
	size_t index;

	vramp_model_close(held.model);
	held.model = NULL;
	TRY(vramp_model_open(path, NULL, &held.model));
	TRY(vramp_model_info(held.model, &info));
	TRY(vramp_model_find(held.model, name, &index));
	CHECK(info.tensors == tensors && info.bytes == 4 * tensors);
}

static void play_models(void)
{
	read_model("some/model", 2, "b");
	read_model("parts", 2, "b");
	read_model("one", 1, "w");
}

static void play_scratch(void)
{
	static char seen[PAGE];

	TRY(vramp_file_create(".", &held.scratch));
	TRY(vramp_file_write(held.scratch, bytes_of('A'), 1, PAGE));
	TRY(vramp_file_read(held.scratch, seen, 1, PAGE));
	CHECK(vramp_file_bytes(held.scratch) == 1 + PAGE && !memcmp(seen, bytes_of('A'), PAGE));
}

static void record(void)
{
	stage_open(OPTIONS(cache, .trace = "trace", .device_budget = PAGE,
			   .host_budget = VRAMP_NO_BUDGET));
	define("AB", PAGE, 0);
	use("A");
	use("B");
	stage_close();
}

static int count_misses(size_t *misses)
{
	struct vramp_trace_event event;
	size_t count = 1;
	int ret = vramp_trace_rewind(held.trace);

	for (*misses = 0; !ret && count; *misses += !ret && count && event.kind == VRAMP_TRACE_MISS)
		ret = vramp_trace_read(held.trace, &event, 1, sizeof(event), &count);
	return ret;
}

static void play_traces(void)
{
	struct vramp_trace_info info = { .size = sizeof(info) };
	size_t misses;

	TRY(vramp_trace_open("trace", &held.trace));
	TRY(vramp_trace_info(held.trace, &info));
	TRY(count_misses(&misses));
	CHECK(!info.flags && info.pages == 2 && misses == 2);
}

static void publish(void)
{
	stage_open(OPTIONS(cache, .name = "swept", .host_budget = VRAMP_NO_BUDGET));
}

/* A file that cannot be read is a result, which has to name the cause too. */
static int read_status(size_t *count)
{
	struct vramp_status_cache cache = { .size = sizeof(cache) };
	struct vramp_stats stats = { .size = sizeof(stats) };
	int ret;

	vramp_status_close(held.status);
	held.status = NULL;
	ret = vramp_status_open(NULL, &held.status, count)
		      ?: vramp_status_cache(held.status, 0, &cache, &stats);
	if (ret || cache.state != VRAMP_STATUS_UNREADABLE)
		return ret ?: strcmp(cache.name, "swept") != 0;
	sweep_use_message(cache.problem);
	return sweep->kind == FAULT_IO ? -EIO : -EMFILE;
}

static void play_status(void)
{
	size_t count;

	TRY(read_status(&count));
	CHECK(count == 1);
}

/* A request that fails is not counted, so feeding it again must give the same decisions. */
static uint64_t replay(const char *policy)
{
	struct vramp_replay_stats stats = { .size = sizeof(stats) };
	uint64_t seed = 1;

	vramp_replay_close(held.replay);
	held.replay = NULL;
	TRY(vramp_replay_open(OPTIONS(replay, .budget = 16 * KIB, .policy = policy), &held.replay));
	for (uint32_t i = 0; i < REQUESTS; i++) {
		uint32_t page = random_below(&seed, i + 1);
		struct vramp_request request = { .page = page,
						 .bytes = (1 + page % 7) * 256,
						 .next_use = i + 1 + page };

		TRY(vramp_replay_feed(held.replay, &request, 1, sizeof(request)));
	}
	TRY(vramp_replay_stats(held.replay, &stats));
	CHECK(stats.hits + stats.misses == REQUESTS);
	return stats.hits;
}

static void play_replays(void)
{
	static const char *const policies[] = { "fifo",	  "lru",      "pinned-recent-fifo",
						"s3fifo", "adaptive", "optimal" };
	uint64_t hits = 0;

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++)
		hits = hits * REQUESTS + replay(policies[i]);
	sweep_expect_same(hits);
}

static const struct scenario models = { NULL, play_models, close_all };
static const struct scenario scratch = { NULL, play_scratch, close_all };
static const struct scenario traces = { record, play_traces, close_all };
static const struct scenario status = { publish, play_status, close_all };
static const struct scenario replays = { NULL, play_replays, close_all };

int main(void)
{
	const struct CMUnitTest sweeps[] = {
		SWEEP_MEMORY(models),  SWEEP_HANDLES(models),  SWEEP_PLAIN_IO(models),
		SWEEP_MEMORY(traces),  SWEEP_HANDLES(traces),  SWEEP_PLAIN_IO(traces),
		SWEEP_MEMORY(status),  SWEEP_HANDLES(status),  SWEEP_PLAIN_IO(status),
		SWEEP_MEMORY(scratch), SWEEP_HANDLES(scratch), SWEEP_PLAIN_IO(scratch),
		SWEEP_MEMORY(replays),
	};

	return sweep_main(sweeps, ARRAY_SIZE(sweeps), write_files);
}
