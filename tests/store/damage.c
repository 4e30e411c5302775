// SPDX-License-Identifier: MIT
/* Files that were corrupted, cut short or torn. Offsets follow from vramp-store(5). */
#include <endian.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/store/folder_rig.h"

#define BYTES (2 * BLOCK)
#define HEADER_BYTES (64 + sizeof(NAMESPACE) - 1)
#define CHECKSUM_AT 16
#define SUMMED_AT 24
#define BOOT_AT 32
#define KEY_LOW_AT 8
#define SIZE_AT 43

/* Page N lies at N * BYTES, and its record in slot N. */
static void make_store(struct rig *rig, uint64_t pages)
{
	open_store(rig, .store_budget = BUDGET_FOR(pages * BYTES));
	put_range(rig, 0, pages, BYTES, DISCARDABLE);
	close_store(rig);
}

/* With a checksum to match. */
static void change_header(size_t at, char byte)
{
	char header[HEADER_BYTES];
	uint64_t checksum;

	read_at("vramp-store", 0, header, sizeof(header));
	header[at] = byte;
	checksum = htole64(XXH3_64bits(header + SUMMED_AT, sizeof(header) - SUMMED_AT));
	memcpy(header + CHECKSUM_AT, &checksum, sizeof(checksum));
	write_at("vramp-store", 0, header, sizeof(header));
}

/* The header of a store that was open when the machine went down. */
static void lose_power(void)
{
	change_header(BOOT_AT, 2);
}

static void a_corrupt_page_fails_once_and_is_then_absent(void **state)
{
	struct rig *rig = *state;

	make_store(rig, 3);
	flip_bit("pages", 2 * BYTES - 1);
	assert_int_equal(inspect_store().corrupt, 1);
	open_store(rig);
	assert_fails(get_sample(rig->cache, SAMPLE(1, BYTES, 0)), EBADMSG,
		     "page 00000000000000070000000000000001 in store-");
	assert_range(rig, 1, 2, BYTES, -ENOENT);
	assert_sound(2);
	put_range(rig, 1, 2, BYTES, KEEP);
	assert_range(rig, 0, 3, BYTES, 0);
}

static void a_corrupt_kept_page_can_be_written_again(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_store(rig);
	assert_ok(rig_create(rig, 'A', PAGE, KEEP));
	rig_write(rig, "A", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_ok(vramp_clear(rig->cache));
	flip_bit("pages", MIB);
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), EBADMSG, "checksum");
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), ENODATA, "is gone");
	rig_write(rig, "A", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_ok(vramp_clear(rig->cache));
	rig_use(rig, "A");
}

static void a_checksum_binds_the_key_and_the_size(void **state)
{
	static const int changed_bytes[] = { KEY_LOW_AT, SIZE_AT };
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 2, BYTES - 1, DISCARDABLE);
	close_store(rig);
	for (size_t slot = 0; slot < 2; slot++) {
		unsigned char record[RECORD];
		uint32_t seal;

		read_at("index", slot * RECORD, record, RECORD);
		record[changed_bytes[slot]] ^= 2;
		seal = htole32((uint32_t)XXH3_64bits(record, RECORD - sizeof(seal)));
		memcpy(record + RECORD - sizeof(seal), &seal, sizeof(seal));
		write_at("index", slot * RECORD, record, RECORD);
	}
	assert_int_equal(inspect_store().corrupt, 2);
}

static void a_damaged_record_loses_only_its_page(void **state)
{
	struct rig *rig = *state;

	make_store(rig, RECORD + 1);
	for (uint64_t slot = 0; slot < RECORD; slot++)
		flip_bit("index", slot * RECORD + slot);
	assert_int_equal(inspect_store().info.damaged_records, RECORD);
	open_store(rig);
	assert_range(rig, 0, RECORD, BYTES, -ENOENT);
	assert_range(rig, RECORD, RECORD + 1, BYTES, 0);
	assert_sound(1);
}

static void a_damaged_header_is_refused_and_costs_no_page(void **state)
{
	struct rig *rig = *state;

	make_store(rig, 2);
	for (uint64_t at = 0; at < HEADER_BYTES; at += 3) {
		flip_bit("vramp-store", at);
		assert_int_equal(try_store(rig, OPTIONS(cache)), at < 12	    ? -ENOTEMPTY
								 : at < CHECKSUM_AT ? -ENOTSUP
										    : -EBADMSG);
		flip_bit("vramp-store", at);
	}
	assert_sound(2);
	assert_int_equal(truncate(path_of("vramp-store"), 0), 0);
	assert_fails(try_store(rig, OPTIONS(cache)), ENOTEMPTY, "is not a store");
	assert_int_equal(size_of("pages"), 2 * BYTES);
}

/* A writer would put a shorter header over it, which could then never be read. */
static void a_namespace_with_a_nul_is_damage(void **state)
{
	struct rig *rig = *state;

	make_store(rig, 2);
	change_header(HEADER_BYTES - strlen(" rank 0"), '\0');
	assert_fails(try_store(rig, OPTIONS(cache, .store_namespace = "model")), EBADMSG,
		     "is damaged");
	change_header(HEADER_BYTES - strlen(" rank 0"), ' ');
	assert_sound(2);
}

static void a_folder_that_another_machine_has_open_is_refused(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	change_header(BOOT_AT, 2);
	assert_fails(try_store(other_rig(rig, 0), OPTIONS(cache)), EBUSY, "on another machine");
}

static void files_cut_short_lose_only_their_last_pages(void **state)
{
	struct rig *rig = *state;

	make_store(rig, 6);
	assert_int_equal(truncate(path_of("index"), 5 * RECORD + 9), 0);
	assert_int_equal(truncate(path_of("pages"), 5 * BYTES - 9), 0);
	assert_int_equal(inspect_store().corrupt, 1);
	open_store(rig);
	assert_range(rig, 0, 4, BYTES, 0);
	assert_range(rig, 4, 6, BYTES, -ENOENT);
	put_range(rig, 4, 6, BYTES, KEEP);
	assert_sound(6);

	assert_int_equal(truncate(path_of("pages"), 3 * BYTES + 9), 0);
	assert_range(rig, 3, 6, BYTES, -EBADMSG);
	assert_range(rig, 0, 3, BYTES, 0);
}

static void a_page_torn_by_a_power_loss_is_absent(void **state)
{
	static const char unwritten[512];
	struct rig *rig = *state;

	make_store(rig, 3);
	write_at("pages", BYTES + 512, unwritten, sizeof(unwritten));
	lose_power();
	for (int opening = 0; opening < 2; opening++) {
		assert_int_equal(inspect_store().torn, 1);
		assert_int_equal(inspect_store().corrupt, 0);
		open_store(rig);
	}
	assert_range(rig, 1, 2, BYTES, -ENOENT);
	assert_sound(2);

	/* What is written from now on has no such excuse. */
	put_range(rig, 1, 2, BYTES, KEEP);
	flip_bit("pages", BYTES);
	assert_range(rig, 1, 2, BYTES, -EBADMSG);
}

static void a_kept_put_does_not_take_a_torn_page_for_its_own(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 2, BYTES, KEEP);
	put_range(rig, 2, 4, BYTES, DISCARDABLE);
	close_store(rig);
	flip_bit("pages", BYTES);
	flip_bit("pages", 3 * BYTES);
	lose_power();
	open_store(rig);
	for (uint64_t number = 0; number < 4; number += 2) {
		assert_int_equal(put_sample(rig->cache, SAMPLE(number, BYTES, 1), KEEP), -EEXIST);
		assert_fails(put_sample(rig->cache, SAMPLE(number + 1, BYTES, 0), KEEP), ENOENT,
			     "a power loss had torn");
		put_range(rig, number + 1, number + 2, BYTES, KEEP);
	}
	assert_ok(vramp_flush(rig->cache, 0));
	assert_range(rig, 0, 4, BYTES, 0);
	assert_int_equal(inspect_store().info.kept_pages, 4);
}

static void a_lost_removal_does_not_outrank_the_newer_page(void **state)
{
	struct rig *rig = *state;
	char old[2][RECORD];

	make_store(rig, 4);
	read_at("index", 0, old, sizeof(old));
	open_store(rig, .store_budget = BUDGET_FOR(8 * BYTES));
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	assert_ok(put_sample(rig->cache, SAMPLE(0, 2 * BYTES, 1), KEEP));
	assert_ok(vramp_forget(rig->cache, KEY(1), 1));
	assert_ok(put_sample(rig->cache, SAMPLE(9, BYTES + 1, 0), KEEP));
	close_store(rig);
	write_at("index", size_of("index"), old, sizeof(old));
	lose_power();

	open_store(rig);
	assert_ok(get_sample(rig->cache, SAMPLE(0, 2 * BYTES, 1)));
	assert_range(rig, 1, 2, BYTES, -ENOENT);
	assert_range(rig, 9, 10, BYTES + 1, 0);
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	assert_ok(vramp_forget(rig->cache, KEY(9), 1));
	open_store(rig);
	assert_sound(2);
}

/* The files as they are between the write of A's second version and the erasure of its first. */
static void leave_two_versions(struct rig *rig)
{
	char first[RECORD];

	open_store(rig);
	assert_ok(rig_create(rig, 'A', PAGE, KEEP));
	rig_write(rig, "A", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	read_at("index", 0, first, RECORD);
	rig_write(rig, "A", rig->streams[0]);
	close_store(rig);
	write_at("index", 0, first, RECORD);
}

static void a_kept_page_stands_unless_its_successor_is_whole(void **state)
{
	enum {
		WHOLE,
		TORN,
		CUT_SHORT
	};
	struct rig *rig = *state;

	for (int successor = WHOLE; successor <= CUT_SHORT; successor++) {
		leave_two_versions(rig);
		lose_power();
		if (successor == TORN)
			flip_bit("pages", PAGE + MIB);
		if (successor == CUT_SHORT)
			assert_int_equal(truncate(path_of("pages"), PAGE + MIB), 0);
		rig->versions['A'] -= successor != WHOLE;
		assert_sound(1);
		open_store(rig);
		rig_use(rig, "A");
		assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
		close_store(rig);
		assert_sound(0);
		assert_ok(vramp_store_clear(folder));
	}
}

/* Any mix of older and newer sectors: more than a disk would do. */
static void tear(const char *name, const char *old, size_t bytes, uint64_t *random)
{
	for (size_t at = 0; at < bytes; at += 512) {
		if (!random_below(random, name[0] == 'i' ? 2 : 64))
			write_at(name, at, old + at, min_u64(512, bytes - at));
	}
}

static void after_any_tearing_a_page_is_whole_or_absent(void **state)
{
	enum {
		KEYS = 48,
		FLUSHED = 8,
		BLOCKS = 4 * KEYS
	};
	static char old_index[BLOCKS * RECORD], old_pages[BLOCKS * BLOCK];
	struct sample before[KEYS], after[KEYS];
	struct rig *rig = *state;
	uint64_t random = 1, whole = 0, absent = 0;

	for (uint64_t round = 0; round < 6; round++) {
		size_t index_bytes, page_bytes;

		open_store(rig, .store_budget = BUDGET_FOR(BLOCKS * BLOCK));
		for (uint64_t i = 0; i < KEYS; i++) {
			after[i] = before[i] =
				SAMPLE(i, 1 + random_below(&random, 4 * BLOCK), round);
			vramp_forget(rig->cache, KEY(i), 1);
			assert_ok(put_sample(rig->cache, before[i], KEEP));
		}
		assert_ok(vramp_flush(rig->cache, 0));
		read_at("index", 0, old_index, index_bytes = size_of("index"));
		read_at("pages", 0, old_pages, page_bytes = size_of("pages"));
		for (uint64_t i = FLUSHED; i < KEYS; i++) {
			after[i] = SAMPLE(i, 1 + random_below(&random, 4 * BLOCK), 100 + round);
			assert_ok(vramp_forget(rig->cache, KEY(i), 1));
			assert_ok(put_sample(rig->cache, after[i], KEEP));
		}
		close_store(rig);
		tear("index", old_index, index_bytes, &random);
		tear("pages", old_pages, page_bytes, &random);
		lose_power();

		assert_int_equal(inspect_store().corrupt, 0);
		open_store(rig);
		for (uint64_t i = 0; i < KEYS; i++) {
			int ret = get_sample(rig->cache, after[i]);

			if (ret == -ERANGE || ret == WRONG_BYTES)
				ret = get_sample(rig->cache, before[i]);
			assert_true(!ret || (ret == -ENOENT && i >= FLUSHED));
			whole += !ret && i >= FLUSHED;
			absent += ret == -ENOENT;
		}
		assert_sound(rig_stats(rig).store_pages);
	}
	assert_true(whole > 20 && absent > 20);
}

static void a_page_that_a_writer_replaces_during_a_check_is_not_corrupt(void **state)
{
	struct rig *rig = *state;
	struct vramp_store *store;

	make_store(rig, 3);
	assert_ok(vramp_store_open(folder, &store));
	open_store(rig);
	put_range(rig, 3, 4, BYTES, KEEP);
	assert_fails(vramp_store_check(store, 0), ENOENT, "removed it meanwhile");
	assert_ok(vramp_store_check(store, 1));
	open_store(rig, .store_budget = BUDGET_FOR(2 * BYTES));
	assert_fails(vramp_store_check(store, 2), ENOENT, "removed it meanwhile");
	vramp_store_close(store);
}

static void a_disk_that_cannot_sync_is_not_opened(void **state)
{
	struct rig *rig = *state;

	make_store(rig, 1);
	assert_fails(try_store_refusing(rig, OPTIONS(cache),
					&(struct refusal){ .call = SYS_fdatasync, .code = EIO }),
		     EIO, "/kv/vramp-store");
	assert_sound(1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_corrupt_page_fails_once_and_is_then_absent),
		folder_test(a_corrupt_kept_page_can_be_written_again),
		folder_test(a_checksum_binds_the_key_and_the_size),
		folder_test(a_damaged_record_loses_only_its_page),
		folder_test(a_damaged_header_is_refused_and_costs_no_page),
		folder_test(a_namespace_with_a_nul_is_damage),
		folder_test(a_folder_that_another_machine_has_open_is_refused),
		folder_test(files_cut_short_lose_only_their_last_pages),
		folder_test(a_page_torn_by_a_power_loss_is_absent),
		folder_test(a_kept_put_does_not_take_a_torn_page_for_its_own),
		folder_test(a_lost_removal_does_not_outrank_the_newer_page),
		folder_test(a_kept_page_stands_unless_its_successor_is_whole),
		folder_test(after_any_tearing_a_page_is_whole_or_absent),
		folder_test(a_page_that_a_writer_replaces_during_a_check_is_not_corrupt),
		folder_test(a_disk_that_cannot_sync_is_not_opened),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
