// SPDX-License-Identifier: MIT
/* The arrays that hold an item for each page, from the heap to huge pages. */
#include "base/column.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tests/support/test.h"

/* Of a size that divides no page. */
struct item {
	uint32_t words[5];
};

static void assert_numbered(const struct item *items, size_t count)
{
	size_t right = 0;

	while (right < count && items[right].words[0] == right && items[right].words[4] == right)
		right++;
	assert_int_equal(right, count);
}

static void growth_keeps_every_item_and_wastes_little(void **state)
{
	const size_t count = 20 * MIB / sizeof(struct item);
	struct item *items = NULL;
	size_t capacity = 0;

	(void)state;
	for (uint32_t i = 0; i < count; i++) {
		if (i == capacity) {
			assert_int_equal(column_reserve(items, capacity, i + 1), 0);
			assert_in_range(capacity, i + 1, max_u64(i + i / 10, MIB / sizeof(*items)));
		}
		items[i] = (struct item){ { i, 0, 0, 0, i } };
	}
	assert_numbered(items, count);
	column_free(items, capacity);
}

static void a_failed_growth_leaves_the_items(void **state)
{
	(void)state;
	for (uint32_t count = 10; count <= 100000; count *= 100) {
		struct item *items = NULL;
		size_t capacity = 0, before;

		assert_int_equal(column_reserve(items, capacity, count), 0);
		for (uint32_t i = 0; i < count; i++)
			items[i] = (struct item){ { i, 0, 0, 0, i } };
		before = capacity;
		assert_int_equal(column_reserve(items, capacity, SIZE_MAX / 100), -ENOMEM);
		assert_int_equal(column_reserve(items, capacity, SIZE_MAX), -ENOMEM);
		assert_int_equal(capacity, before);
		assert_numbered(items, count);
		column_free(items, capacity);
	}
}

/* No leak checker sees a mapping. */
static void freeing_returns_the_last_page(void **state)
{
	struct item *items = NULL;
	size_t capacity = 0;
	unsigned char resident;
	char *last;

	(void)state;
	assert_int_equal(column_reserve(items, capacity, 50001), 0);
	last = (char *)items + align_down(capacity * sizeof(*items) - 1, getpagesize());
	assert_int_equal(mincore(last, 1, &resident), 0);
	column_free(items, capacity);
	assert_int_equal(mincore(last, 1, &resident), -1);
	assert_int_equal(errno, ENOMEM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(growth_keeps_every_item_and_wastes_little),
		cmocka_unit_test(a_failed_growth_leaves_the_items),
		cmocka_unit_test(freeing_returns_the_last_page),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
