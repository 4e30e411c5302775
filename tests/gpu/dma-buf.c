// SPDX-License-Identifier: MIT
/* Pages of a GPU as dma-bufs, as far as they can be checked with no device to import them. */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "tests/drm/descriptors.h"
#include "tests/gpu/app.h"

/*
 * The library gives -ENOTSUP for any refusal, a request of its own that is wrong included. So it is
 * the driver that says whether to skip, by exporting a plain allocation.
 */
static void skip_unless_the_driver_exports(void)
{
	int supported = 0, fd = -1;
	CUdeviceptr memory;
	CUresult result;

	assert_cuda(app.DeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED,
					   app.device));
	if (!supported) {
		snprintf(app.skipped, sizeof(app.skipped),
			 "the driver reports no dma-buf support for this GPU");
		skip();
	}
	assert_cuda(app.MemAlloc(&memory, PAGE));
	result = app.MemGetHandleForAddressRange(&fd, memory, PAGE,
						 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
	if (!result)
		close(fd);
	assert_cuda(app.MemFree(memory));
	if (result) {
		snprintf(app.skipped, sizeof(app.skipped),
			 "the driver refuses to export a plain allocation, with %s",
			 app_error_name(result));
		skip();
	}
}

static void open_cache(struct rig *rig, uint64_t room)
{
	skip_unless_the_driver_exports();
	rig_open(rig, OPTIONS(cache, .device_budget = room * PAGE, .host_budget = 16 * MIB));
}

static bool can_be_mapped(int fd)
{
	void *memory = mmap(NULL, descriptor_bytes(fd), PROT_READ, MAP_SHARED, fd, 0);

	return memory != MAP_FAILED && !munmap(memory, descriptor_bytes(fd));
}

static void check_part(struct rig *rig, int page, uint64_t address,
		       const struct vramp_dma_buf *part)
{
	uint64_t host_page = (uint64_t)getpagesize();
	bool mapped = can_be_mapped(part->fd);
	struct statfs system;

	assert_int_equal(fstatfs(part->fd, &system), 0);
	assert_int_equal(system.f_type, fake_cuda() ? TMPFS_MAGIC : DMA_BUF_MAGIC);
	assert_int_equal(fcntl(part->fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(part->page_offset, 0);
	assert_int_equal(part->bytes, rig->sizes[page]);
	assert_int_equal(part->offset, address % host_page);
	assert_int_equal(descriptor_bytes(part->fd),
			 align_up(part->offset + part->bytes, host_page));
	if (mapped)
		assert_true(
			descriptor_has(part->fd, part->offset, rig_bytes(rig, page), part->bytes));
	print_message("page %c: %s\n", page,
		      mapped ? "the descriptor has its bytes"
			     : "the CPU cannot map the descriptor, so its bytes are not checked");
}

/* Pins a page, and gives its descriptor. */
static int export_page(struct rig *rig, int page, uint64_t *address)
{
	struct vramp_dma_buf part;
	size_t count;

	assert_ok(vramp_pin(rig->cache, KEY(page), 1, NULL, address));
	assert_ok(vramp_export(rig->cache, key_of(page), NULL, &part, 1, sizeof(part), &count));
	assert_int_equal(count, 1);
	check_part(rig, page, *address, &part);
	return part.fd;
}

/* Some start inside a page of the host's, and the last spans several of the arena's chunks. */
static void pinned_pages_of_any_size_are_exported(void **state)
{
	static const uint64_t sizes[] = { 1, 5000, 64 * KIB, PAGE, 3 * PAGE + 1 };
	struct rig *rig = *state;
	int descriptors = 0;

	open_cache(rig, 5);
	for (int i = 0; i < (int)ARRAY_SIZE(sizes); i++) {
		uint64_t address;

		assert_ok(rig_define_in(rig, 'A' + i, sizes[i], 0));
		assert_int_equal(close(export_page(rig, 'A' + i, &address)), 0);
		assert_page_at(rig, 'A' + i, address);
		/* The first load and export may open what the library and the driver then keep. */
		descriptors = descriptors ?: count_descriptors();
	}
	assert_true(count_descriptors() <= descriptors);
}

static void the_pages_of_a_pool_are_exported(void **state)
{
	struct rig *rig = *state;
	uint32_t pool;

	open_cache(rig, 2);
	assert_ok(vramp_pool_create(rig->cache, MIB + 300, 3, NULL, &pool));
	for (int page = 'A'; page <= 'C'; page++) {
		uint64_t address;

		assert_ok(rig_define_in(rig, page, MIB + 300, pool));
		assert_int_equal(close(export_page(rig, page, &address)), 0);
	}
}

static void paging_and_kernels_go_on_beside_an_open_descriptor(void **state)
{
	struct rig *rig = *state;
	uint64_t address;
	int fd;

	open_cache(rig, 2);
	rig_define(rig, "ABC", PAGE);
	fd = export_page(rig, 'A', &address);
	rig_use(rig, "BCB");
	memset(app.seen, 0, PAGE);
	app_copy(rig->streams[0], (uintptr_t)app.seen, address);
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	assert_int_equal(app_count_wrong("exported", rig_bytes(rig, 'A')), 0);
	assert_int_equal(close(fd), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		app_test(pinned_pages_of_any_size_are_exported),
		app_test(the_pages_of_a_pool_are_exported),
		app_test(paging_and_kernels_go_on_beside_an_open_descriptor),
	};

	return app_run(tests, ARRAY_SIZE(tests));
}
