// SPDX-License-Identifier: MIT
/*
 * Reads overlap uploads. The link is the fake driver's model, and the linker puts a disk on the
 * same clock in the place of the reading threads, so no real time is measured.
 */
#include "drv/reader_backend.h"
#include "drv/staging.h"
#include "tests/io/rig.h"

#define BYTES (6 * MIB)
#define STAGING_BYTES (2 * MIB)
#define PIECES (BYTES / SMALLEST_SLOT)

/* It serves one read at a time, in order. */
static struct disk {
	uint64_t bytes_per_second;
	struct job_queue queue;
	uint64_t end_ns[READER_DEPTH];
	size_t submitted;
	size_t completed;
	uint64_t idle_ns;
} disk;

static uint64_t duration(uint64_t bytes, uint64_t bytes_per_second)
{
	return bytes * SECOND / bytes_per_second;
}

static int disk_open(int bell, void **state, int *fd)
{
	(void)bell;
	*state = NULL;
	*fd = -1;
	return 0;
}

static void disk_close(void *state)
{
	(void)state;
}

static void disk_submit(void *state, struct request *request)
{
	(void)state;
	disk.idle_ns = max_u64(disk.idle_ns, fake_cuda()->wait_until(0)) +
		       duration(request->bytes, disk.bytes_per_second);
	disk.end_ns[disk.submitted++ % READER_DEPTH] = disk.idle_ns;
	job_push(&disk.queue, &request->job);
}

static bool disk_advance(void *state, struct job_queue *completed)
{
	struct job *job = job_pop(&disk.queue);

	(void)state;
	if (!job)
		return false;
	fake_cuda()->wait_until(disk.end_ns[disk.completed++ % READER_DEPTH]);
	/* Whatever has ended on the model's clock must really have run. */
	fake_cuda()->run();
	request_run(job);
	job_push(completed, job);
	return true;
}

const struct reader_backend model_disk __asm__("__wrap_threads_backend") = {
	.open = disk_open,
	.close = disk_close,
	.submit = disk_submit,
	.advance = disk_advance,
};

/* Loads BYTES in so many loads, each awaited in full, and gives the time on the model's clock. */
static uint64_t time_loads(struct rig *rig, uint64_t disk_rate, uint64_t link_rate, size_t loads)
{
	uint64_t ns;

	disk = (struct disk){ .bytes_per_second = disk_rate };
	fake_cuda()->reset(&(struct fake_cuda_config){ .link_bytes_per_second = link_rate });
	rig_open(rig, STAGING_BYTES);
	for (uint64_t offset = 0; offset < BYTES; offset += BYTES / loads) {
		struct vramp_extent extent = source_run(&rig->source, offset, BYTES / loads);
		struct load load = rig_upload(rig, &extent, offset);

		/* Others are paced in real time, which the model's clock does not follow. */
		load.urgent = true;
		rig_load(rig, &load, 1);
		assert_ok(load.status);
		assert_ok(copy_stream_wait(rig->queue, load.fence, clock_deadline(0)));
	}
	ns = fake_cuda()->stats().model_ns;
	rig_close(rig);
	rig_expect_device(rig, rig->arena, rig->source.bytes, BYTES);
	return ns;
}

static void a_load_takes_as_long_as_the_slower_of_disk_and_link(void **state)
{
	static const uint64_t rates[][2] = { { 1000 * MIB, 1000 * MIB },
					     { 1000 * MIB, 2000 * MIB },
					     { 2000 * MIB, 1000 * MIB } };
	uint64_t slower = duration(BYTES, 1000 * MIB);

	/* The first read and the last upload have nothing to overlap. */
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		assert_in_range(time_loads(*state, rates[i][0], rates[i][1], 1), slower,
				slower + slower / PIECES);
}

static void without_overlap_it_takes_as_long_as_both(void **state)
{
	assert_int_equal(time_loads(*state, 1000 * MIB, 1000 * MIB, PIECES),
			 2 * duration(BYTES, 1000 * MIB));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_load_takes_as_long_as_the_slower_of_disk_and_link),
		rig_test(without_overlap_it_takes_as_long_as_both),
	};

	return fake_cuda() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
