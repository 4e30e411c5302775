// SPDX-License-Identifier: MIT
/* Pages as dma-bufs, on any device. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/cache/rig.h"
#include "tests/drm/descriptors.h"

#define MOST_PARTS 8

static struct vramp_dma_buf parts[MOST_PARTS];
static size_t count;

static int export(struct rig *rig, int number)
{
	return vramp_export(rig->cache, key_of(number), NULL, parts, MOST_PARTS, sizeof(*parts),
			    &count);
}

static bool is_host(void)
{
	return !strcmp(test_device_name(), "host");
}

static bool is_drm(void)
{
	return !strncmp(test_device_name(), "drm", strlen("drm"));
}

static void open_exporter(struct rig *rig)
{
	if (!is_drm() && !fake_cuda()) {
		print_message("this needs a device whose dma-bufs the CPU can map\n");
		skip();
	}
	rig_open_lru(rig, 4, "");
}

static void check_and_close_parts(struct rig *rig, int number)
{
	bool whole_buffers = rig_stats(rig).fallbacks & VRAMP_FALLBACK_NO_UDMABUF;
	uint64_t done = 0, page = (uint64_t)getpagesize();

	for (const struct vramp_dma_buf *part = parts; part < parts + count; part++) {
		assert_int_equal(part->page_offset, done);
		assert_int_equal(fcntl(part->fd, F_GETFD), FD_CLOEXEC);
		assert_true(descriptor_has(part->fd, part->offset, rig_bytes(rig, number) + done,
					   part->bytes));
		/* The manual's account of what else a descriptor shows. */
		assert_true(whole_buffers || part->offset < page);
		assert_int_equal(descriptor_bytes(part->fd),
				 whole_buffers ? PAGE : align_up(part->offset + part->bytes, page));
		done += part->bytes;
		close(part->fd);
	}
	assert_int_equal(done, rig->sizes[number]);
}

static void leased_pages_of_any_size_are_exported(void **state)
{
	const uint64_t sizes[] = { 1, 0, 4097, PAGE + 300, 700 };
	struct rig *rig = *state;
	uint64_t lease;

	open_exporter(rig);
	for (int i = 0; i < (int)ARRAY_SIZE(sizes); i++)
		assert_ok(rig_define_in(rig, i, sizes[i], 0));
	/* On a stream, so that it is the export that waits for the uploads. */
	assert_ok(rig_acquire(rig, PAGES(0, 1, 2, 3, 4),
			      OPTIONS(acquire, .stream = rig->streams[0]), &lease, NULL));
	for (int i = 0; i < (int)ARRAY_SIZE(sizes); i++) {
		assert_ok(export(rig, i));
		check_and_close_parts(rig, i);
	}
	assert_ok(vramp_release(rig->cache, lease));
}

static void an_export_waits_for_the_upload(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	rig_open_lru(rig, 1, "");
	rig_define(rig, "A", 5000);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	assert_ok(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      NULL));
	assert_fails(vramp_export(rig->cache, key_of('A'), OPTIONS(export, .timeout_ms = BRIEF_MS),
				  parts, 1, sizeof(*parts), &count),
		     ETIMEDOUT, "");
	assert_fails(vramp_export(rig->cache, key_of('A'),
				  OPTIONS(export, .timeout_ms = VRAMP_NO_WAIT), parts, 1,
				  sizeof(*parts), &count),
		     EAGAIN, "");
	fake->hold_copies(0);
	assert_ok(export(rig, 'A'));
	check_and_close_parts(rig, 'A');
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_page_that_another_thread_is_loading_is_not_held(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	static struct caller caller;

	/* With uploads held, the page fills the staging and its load cannot finish. */
	rig_open(rig, OPTIONS(cache, .device_budget = 4 * PAGE, .host_budget = 4 * MIB));
	rig_define(rig, "A", 4 * PAGE);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	caller_start(&caller, rig, PAGES('A'), 0);
	await(rig_stats(rig).leases == 1);
	assert_fails(export(rig, 'A'), EINVAL, "acquire it, or pin it");
	fake->hold_copies(0);
	assert_int_equal(caller_join(&caller), 0);
	assert_ok(export(rig, 'A'));
	check_and_close_parts(rig, 'A');
	assert_ok(vramp_release(rig->cache, caller.lease));
}

static void only_a_held_page_is_exported(void **state)
{
	struct rig *rig = *state;
	int descriptors;

	open_exporter(rig);
	rig_define(rig, "A", 5000);
	rig_use(rig, "A");
	descriptors = count_descriptors();
	assert_fails(export(rig, 'B'), ENOENT, "");
	assert_fails(export(rig, 'A'), EINVAL, "acquire it, or pin it");
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, NULL, NULL));
	assert_fails(vramp_export(rig->cache, key_of('A'), NULL, NULL, 0, 0, &count), ERANGE,
		     "takes 1 parts");
	assert_int_equal(count, 1);
	assert_fails(vramp_export(rig->cache, key_of('A'), NULL, parts, 1, 1, &count), EINVAL,
		     "sizeof");
	assert_fails(vramp_export(rig->cache, key_of('A'), NULL, NULL, 1, 8, NULL), EINVAL, "NULL");
	assert_ok(export(rig, 'A'));
	check_and_close_parts(rig, 'A');
	assert_int_equal(count_descriptors(), descriptors);
}

static void a_device_without_dma_bufs_says_why(void **state)
{
	struct rig *rig = *state;

	if (!is_host())
		rig_need_fake(rig, &(struct fake_cuda_config){ .no_dma_buf = 1 });
	rig_open_lru(rig, 1, "A");
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, NULL, NULL));
	assert_fails(export(rig, 'A'), ENOTSUP, is_host() ? "a drm device" : "open kernel modules");
	assert_int_equal(count, 0);
}

static void a_driver_that_refuses_rdma_still_pages(void **state)
{
	struct rig *rig = *state;

	rig_need_fake(rig, &(struct fake_cuda_config){ .no_dma_buf = 2 });
	rig_open_lru(rig, 2, "ABC");
	rig_use(rig, "ABCA");
	assert_false(rig_stats(rig).fallbacks & VRAMP_FALLBACK_NO_VMM);
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, NULL, NULL));
	assert_fails(export(rig, 'A'), ENOTSUP, "has refused GPUDirect RDMA");
	rig_use(rig, "BC");
}

static void a_chunk_that_is_refused_at_any_step_is_made_plain(void **state)
{
	static const char *const steps[] = { "cuMemCreate", "cuMemMap", "cuMemSetAccess" };
	static const int errors[] = { FAKE_CUDA_INVALID_VALUE, FAKE_CUDA_OUT_OF_MEMORY,
				      FAKE_CUDA_NOT_SUPPORTED };
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t budget = PAGE;

	rig_open_lru(rig, 1, "ABCDEFGHIJ");
	for (size_t step = 0; step < ARRAY_SIZE(steps); step++) {
		for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
			budget += PAGE;
			(fake->fail)(steps[step], 1, errors[i]);
			assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, budget, NULL));
			assert_int_equal(fake->stats().device_bytes, budget);
		}
	}
	assert_int_equal(fake->stats().failures, ARRAY_SIZE(steps) * ARRAY_SIZE(errors));
	rig_use(rig, "ABCDEFGHIJ");
	assert_int_equal(rig_stats(rig).evictions, 0);
}

/* A part travels as a message with its descriptor attached. */
struct letter {
	struct vramp_dma_buf part;
	struct iovec body;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message;
};

static void letter_init(struct letter *letter)
{
	*letter = (struct letter){ .body = { &letter->part, sizeof(letter->part) } };
	letter->message = (struct msghdr){ .msg_iov = &letter->body,
					   .msg_iovlen = 1,
					   .msg_control = letter->control,
					   .msg_controllen = sizeof(letter->control) };
}

/* The second process, whose exit status is 0 for the expected bytes and 1 for others. */
static int check_letter(int socket, const char *expected)
{
	struct letter letter;
	int fd;

	letter_init(&letter);
	if (recvmsg(socket, &letter.message, 0) != sizeof(letter.part))
		return 2;
	memcpy(&fd, CMSG_DATA((struct cmsghdr *)letter.control), sizeof(fd));
	return !descriptor_has(fd, letter.part.offset, expected, letter.part.bytes);
}

/* The child inherits neither the arena nor the descriptor, which is made after the fork. */
static int ask_second_process(struct rig *rig, int number, const char *expected)
{
	struct cmsghdr header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	struct letter letter;
	int sockets[2], status;
	pid_t child;

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
	child = fork();
	if (!child) {
		close(sockets[0]);
		_exit(check_letter(sockets[1], expected));
	}
	assert_ok(export(rig, number));
	assert_int_equal(count, 1);
	letter_init(&letter);
	letter.part = parts[0];
	memcpy(letter.control, &header, sizeof(header));
	memcpy(CMSG_DATA((struct cmsghdr *)letter.control), &parts[0].fd, sizeof(int));
	assert_int_equal(sendmsg(sockets[0], &letter.message, 0), sizeof(letter.part));
	close(parts[0].fd);
	assert_int_equal(waitpid(child, &status, 0), child);
	close(sockets[0]);
	close(sockets[1]);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static void a_second_process_reads_the_page(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	open_exporter(rig);
	rig_define(rig, "AB", 100001);
	lease = rig_hold(rig, PAGES('A', 'B'));
	assert_int_equal(ask_second_process(rig, 'B', rig_bytes(rig, 'B')), 0);
	assert_int_equal(ask_second_process(rig, 'B', rig_bytes(rig, 'A')), 1);
	assert_ok(vramp_release(rig->cache, lease));
}

int main(void)
{
	const struct CMUnitTest with_dma_bufs[] = {
		rig_test(leased_pages_of_any_size_are_exported),
		rig_test(only_a_held_page_is_exported),
		rig_test(a_second_process_reads_the_page),
	};
	const struct CMUnitTest without[] = { rig_test(a_device_without_dma_bufs_says_why) };
	const struct CMUnitTest on_the_fake[] = {
		rig_test(an_export_waits_for_the_upload),
		rig_test(a_page_that_another_thread_is_loading_is_not_held),
		rig_test(a_driver_that_refuses_rdma_still_pages),
		rig_test(a_chunk_that_is_refused_at_any_step_is_made_plain),
	};
	int failed = 0;

	if (!is_host())
		failed += cmocka_run_group_tests(with_dma_bufs, NULL, NULL);
	if (!is_drm())
		failed += cmocka_run_group_tests(without, NULL, NULL);
	if (fake_cuda())
		failed += cmocka_run_group_tests(on_the_fake, NULL, NULL);
	return failed;
}
