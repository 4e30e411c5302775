// SPDX-License-Identifier: MIT
/* Faults under a folder store: making it, using it, shrinking it and looking into it. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/sweep/stage.h"

#define FOLDER "store"
/* As doc/store.md has it. */
#define BUDGET_FOR(pages) (12 * KIB + (pages)*PAGE / (4 * KIB) * 4160)

static struct vramp_store *store;

static void open_store(uint64_t pages)
{
	stage_open(OPTIONS(cache, .device_budget = PAGE, .host_budget = HOST_BUDGET / 2,
			   .store = FOLDER, .store_namespace = "swept",
			   .store_budget = BUDGET_FOR(pages)));
}

static void close_all(void)
{
	vramp_store_close(store);
	store = NULL;
	stage_close();
	scratch_remove(FOLDER);
}

/* After a failed sync, only opening the store again is a retry. */
static void flush(uint64_t pages)
{
	if (!FAILED(vramp_flush(stage.cache, 0)))
		return;
	if (strstr(vramp_error_message(), "opened again")) {
		stage_close_cache();
		open_store(pages);
	}
	TRY(vramp_flush(stage.cache, 0));
}

static void open_device(void)
{
	stage_open_device(0);
}

static void play_making(void)
{
	open_store(4);
	put('A', 0);
	stage_close_cache();
	open_store(4);
	get('A');
}

static void open_empty(void)
{
	open_store(4);
}

static void play_storing(void)
{
	put('A', 0);
	write_page('B');
	flush(4);
	TRY(vramp_clear(stage.cache));
	use("A");
	get('B');
	CHECK(stats().store_pages == 2 && !stats().discards);
}

static void fill(const char *letters)
{
	open_store(strlen(letters));
	for (; *letters; letters++)
		put(*letters, VRAMP_PAGE_DISCARDABLE);
}

static void open_full(void)
{
	fill("AB");
	TRY(vramp_clear(stage.cache));
}

static void check_stored(const char *letters)
{
	struct vramp_store_info info = { .size = sizeof(info) };

	TRY(vramp_store_open(FOLDER, &store));
	TRY(vramp_store_info(store, &info));
	CHECK(info.pages == strlen(letters) && !info.damaged_records);
	for (size_t i = 0; letters[i]; i++) {
		struct vramp_store_page page = { .size = sizeof(page) };

		TRY(vramp_store_page(store, i, &page));
		CHECK(page.key.low == (uint64_t)letters[i]);
		TRY(vramp_store_check(store, i));
	}
}

static bool is_known(const char *letter)
{
	uint32_t where;

	TRY(vramp_lookup(stage.cache, keys_of(letter), 1, &where));
	return !(where & VRAMP_UNKNOWN);
}

/* Once the cache has forgotten a page that the disk still has, a flush is the retry. */
static void play_removing(void)
{
	put('C', 0);
	TRY(is_known("B") ? vramp_forget(stage.cache, keys_of("B"), 1)
			  : vramp_flush(stage.cache, 0));
	sweep_heal();
	stage_close_cache();
	check_stored("C");
}

static void leave_full(void)
{
	fill("ABCD");
	stage_close_cache();
}

static void open_with_a_sealed_page(void)
{
	open_empty();
	write_page('A');
}

/* Nobody hears of a write that fails in the background, so closing tries it again. */
static void play_sealing(void)
{
	TRY(vramp_seal(stage.cache, *keys_of("A")));
	for (int tries = 0; !stats().store_pages && !stats().store_errors; tries++, usleep(100))
		CHECK(tries < 600000);
	sweep_heal();
	stage_close_cache();
	check_stored("A");
}

static void play_shrinking(void)
{
	open_store(2);
	get('C');
	get('D');
}

static void overwrite(const char *path, off_t offset)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	CHECK(pwrite(fd, "wrong", 5, offset) == 5 && !close(fd));
}

/* The first page's bytes and the second's record, with the writer's boot still in the header. */
static void open_corrupt(void)
{
	open_full();
	overwrite(FOLDER "/pages", 0);
	overwrite(FOLDER "/index", 64);
}

static int find_corruption(int result)
{
	return result == -EBADMSG ? 0 : result ?: 1;
}

/* No fault may make a corrupt page look torn or removed, which would pass in silence. */
static void play_corrupt(void)
{
	struct vramp_store_info info = { .size = sizeof(info) };

	TRY(vramp_store_open(FOLDER, &store));
	TRY(vramp_store_info(store, &info));
	CHECK(info.damaged_records == 1);
	TRY(find_corruption(vramp_store_check(store, 0)));
}

static void play_inspecting(void)
{
	check_stored("ABCD");
}

static const struct scenario making = { open_device, play_making, close_all };
static const struct scenario storing = { open_empty, play_storing, close_all };
static const struct scenario removing = { open_full, play_removing, close_all };
static const struct scenario sealing = { open_with_a_sealed_page, play_sealing, close_all };
static const struct scenario shrinking = { leave_full, play_shrinking, close_all };
static const struct scenario corrupt = { open_corrupt, play_corrupt, close_all };
static const struct scenario inspecting = { leave_full, play_inspecting, close_all };

int main(void)
{
	const struct CMUnitTest sweeps[] = {
		SWEEP_MEMORY(making),	   SWEEP_HANDLES(making),     SWEEP_PLAIN_IO(making),
		SWEEP_MEMORY(storing),	   SWEEP_NO_MEMORY(storing),  SWEEP_IO(storing),
		SWEEP_DRIVER(storing),	   SWEEP_DEAD_GPU(storing),   SWEEP_MEMORY(removing),
		SWEEP_NO_MEMORY(removing), SWEEP_IO(removing),	      SWEEP_MEMORY(shrinking),
		SWEEP_HANDLES(shrinking),  SWEEP_PLAIN_IO(shrinking), SWEEP_HANDLES(corrupt),
		SWEEP_PLAIN_IO(corrupt),   SWEEP_MEMORY(inspecting),  SWEEP_PLAIN_IO(inspecting),
		SWEEP_PLAIN_IO(sealing),
	};

	return sweep_main(sweeps, ARRAY_SIZE(sweeps), stage_setup);
}
