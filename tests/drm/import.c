// SPDX-License-Identifier: MIT
/* A caller's dma-bufs in puts and gets. It runs in the guest, where renderD128 is vgem. */
#include <linux/dma-heap.h>
#include <sys/ioctl.h>

#include "tests/cache/rig.h"
#include "tests/drm/descriptors.h"

#define BYTES (256 * KIB)

/* The kernel's drm/vgem_drm.h and drm.h, of which libdrm has only the second. */
struct prime_handle {
	uint32_t handle, flags;
	int32_t fd;
};

struct vgem_attach {
	uint32_t handle, flags, fence, pad;
};

struct vgem_signal {
	uint32_t fence, flags;
};

#define PRIME_FD_TO_HANDLE _IOWR('d', 0x2e, struct prime_handle)
#define VGEM_FENCE_ATTACH _IOWR('d', 0x41, struct vgem_attach)
#define VGEM_FENCE_SIGNAL _IOW('d', 0x42, struct vgem_signal)
#define VGEM_FENCE_WRITE 1

static struct vramp_ticket_info info;

static int from_heap(uint32_t mode, const void *content)
{
	struct dma_heap_allocation_data request = { .len = BYTES, .fd_flags = mode };
	int heap = open("/dev/dma_heap/system", O_RDONLY);
	struct dma_buf_view view;

	assert_int_equal(ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &request), 0);
	close(heap);
	if (content) {
		assert_ok(dma_buf_view_open(&view, (int)request.fd, true));
		memcpy(view.memory, content, BYTES);
		dma_buf_view_close(&view);
	}
	return (int)request.fd;
}

static struct vramp_span in_dma_buf(int fd, uint64_t offset, uint64_t page_offset, uint64_t bytes)
{
	return (struct vramp_span){ offset, page_offset, bytes, VRAMP_SPAN_DMA_BUF, fd };
}

static int start(struct rig *rig, typeof(vramp_put) call, const struct vramp_span *spans,
		 size_t count, uint32_t timeout_ms, uint64_t *ticket)
{
	struct vramp_item item = { key_of('A'), spans, count, sizeof(*spans), 0, NULL };

	return call(rig->cache, &item, 1, sizeof(item), OPTIONS(transfer, .timeout_ms = timeout_ms),
		    ticket);
}

static int finish(struct rig *rig, uint64_t ticket)
{
	int32_t status;

	info.size = sizeof(info);
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, &info, &status));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
	return status;
}

static void open_cache(struct rig *rig)
{
	int fd;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = PAGE));
	assert_ok(vramp_ticket_fd(rig->cache, &fd));
}

static void a_page_is_put_from_dma_bufs_and_got_into_one(void **state)
{
	struct rig *rig = *state;
	const char *bytes = rig->source.bytes;
	int first = from_heap(O_RDWR, bytes), second = from_heap(O_RDWR, bytes + BYTES);
	int target = from_heap(O_RDWR, NULL), descriptors;
	struct vramp_span sources[] = {
		in_dma_buf(first, BYTES - 7, 0, 7),
		in_dma_buf(second, 0, 7, 5000),
		{ (uintptr_t)bytes + BYTES + 5000, 5007, 93, VRAMP_TIER_HOST, 0 },
		in_dma_buf(second, 5093, 5100, 900),
	};
	struct vramp_span whole = in_dma_buf(target, 1, 0, 6000);
	uint64_t ticket;

	open_cache(rig);
	descriptors = count_descriptors();
	assert_ok(start(rig, vramp_put, sources, ARRAY_SIZE(sources), 0, &ticket));
	close(first);
	close(second);
	assert_int_equal(finish(rig, ticket), 0);
	assert_ok(start(rig, vramp_get, &whole, 1, 0, &ticket));
	assert_int_equal(finish(rig, ticket), 0);
	assert_true(descriptor_has(target, 1, bytes + BYTES - 7, 6000));
	assert_true(descriptor_has(target, 0, "", 1) && descriptor_has(target, 6001, "", 1));
	assert_int_equal(count_descriptors(), descriptors - 2);
	close(target);
}

static void a_copy_waits_for_a_devices_fence(void **state)
{
	struct rig *rig = *state;
	struct prime_handle prime = { .fd = from_heap(O_RDWR, rig->source.bytes) };
	struct vramp_span span = in_dma_buf(prime.fd, 0, 0, BYTES);
	struct vgem_attach attach = { .flags = VGEM_FENCE_WRITE };
	int vgem = open("/dev/dri/renderD128", O_RDWR);
	uint64_t ticket;

	open_cache(rig);
	assert_int_equal(ioctl(vgem, PRIME_FD_TO_HANDLE, &prime), 0);
	attach.handle = prime.handle;
	assert_int_equal(ioctl(vgem, VGEM_FENCE_ATTACH, &attach), 0);
	assert_ok(start(rig, vramp_put, &span, 1, BRIEF_MS, &ticket));
	assert_int_equal(finish(rig, ticket), -ETIMEDOUT);
	assert_non_null(strstr(info.message, "fence on a dma-buf"));

	assert_ok(start(rig, vramp_put, &span, 1, 0, &ticket));
	assert_fails(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_COPIED, BRIEF_MS),
		     ETIMEDOUT, "");
	assert_int_equal(ioctl(vgem, VGEM_FENCE_SIGNAL, &(struct vgem_signal){ attach.fence, 0 }),
			 0);
	assert_int_equal(finish(rig, ticket), 0);
	close(vgem);
	close(prime.fd);
}

static void unfit_descriptors_are_refused(void **state)
{
	struct rig *rig = *state;
	int fd = from_heap(O_RDONLY, NULL), descriptors;
	const struct {
		struct vramp_span span;
		int code;
		const char *words;
	} cases[] = {
		{ in_dma_buf(-1, 0, 0, 1), EBADF, "not an open descriptor" },
		{ in_dma_buf(rig->source.fd, 0, 0, 1), EINVAL, "not a dma-buf" },
		{ in_dma_buf(fd, 1, 0, BYTES), EINVAL, "which has 262144" },
		{ in_dma_buf(fd, UINT64_MAX, 0, 2), EINVAL, "passes the end" },
		{ { 1, 0, 1, VRAMP_TIER_HOST, fd }, EINVAL, "VRAMP_SPAN_DMA_BUF" },
	};
	struct vramp_span span = in_dma_buf(fd, 0, 0, BYTES);
	uint64_t ticket;

	open_cache(rig);
	descriptors = count_descriptors();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_fails(start(rig, vramp_put, &cases[i].span, 1, 0, &ticket), cases[i].code,
			     cases[i].words);
	assert_fails(start(rig, vramp_get, &span, 1, 0, &ticket), EACCES, "read-only");
	assert_ok(start(rig, vramp_put, &span, 1, 0, &ticket));
	assert_int_equal(finish(rig, ticket), 0);
	assert_int_equal(count_descriptors(), descriptors);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_page_is_put_from_dma_bufs_and_got_into_one),
		rig_test(a_copy_waits_for_a_devices_fence),
		rig_test(unfit_descriptors_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
