/* SPDX-License-Identifier: MIT */
/*
 * A sweep plays a scenario with its first call of one kind failing, then its second, and so on
 * until it passes untouched. Each error must name its cause, the call must work when it is made
 * again, and nothing may be left once all is closed.
 */
#ifndef SWEEP_SWEEP_H
#define SWEEP_SWEEP_H

#include <vramp/vramp.h>

#include "base/numbers.h"
#include "tests/support/device.h"
#include "tests/support/test.h"
#include "tests/sweep/fault.h"

struct scenario {
	void (*prepare)(void); /* with no faults; may be NULL */
	void (*play)(void);
	void (*close)(void); /* whatever is still open, with no faults */
};

struct sweep {
	const struct scenario *scenario;
	enum fault_kind kind;
	bool lasting; /* calls go on failing until the scenario sees an error; a GPU's, for good */
	bool on_fake; /* on the fake CUDA driver, and not on the host device */
	bool uring;   /* files are read with io_uring, and not with threads */
};

/* The one that is running. */
extern const struct sweep *sweep;

void sweep_run(void **state);

#define SWEEP(what, fault, ...)                                                                    \
	{                                                                                          \
		.name = #what " with " fault, .test_func = sweep_run,                              \
		.initial_state = &(struct sweep){ &(what), .kind = __VA_ARGS__ },                  \
	}
#define SWEEP_MEMORY(what) SWEEP(what, "one allocation failing", FAULT_MEMORY)
#define SWEEP_NO_MEMORY(what) SWEEP(what, "memory running out", FAULT_MEMORY, .lasting = true)
#define SWEEP_MEMORY_ON_FAKE(what)                                                                 \
	SWEEP(what, "one allocation failing", FAULT_MEMORY, .on_fake = true)
#define SWEEP_MAPPINGS(what) SWEEP(what, "one mapping failing", FAULT_MAPPING)
#define SWEEP_HANDLES(what) SWEEP(what, "no thread or descriptor", FAULT_HANDLE)
#define SWEEP_DRIVER(what) SWEEP(what, "one driver call failing", FAULT_DRIVER, .on_fake = true)
#define SWEEP_DEAD_GPU(what)                                                                       \
	SWEEP(what, "the GPU failing", FAULT_DRIVER, .on_fake = true, .lasting = true)
#define SWEEP_PLAIN_IO(what) SWEEP(what, "one I/O failing", FAULT_IO)
#define SWEEP_IO_ON(what, name, ring)                                                              \
	SWEEP(what, "one I/O failing on " name, FAULT_IO, .uring = (ring)),                        \
		SWEEP(what, "the disk failing on " name, FAULT_IO, .uring = (ring),                \
		      .lasting = true),                                                            \
		SWEEP(what, "short I/O on " name, FAULT_SHORT_IO, .uring = (ring))
#define SWEEP_IO(what) SWEEP_IO_ON(what, "io_uring", true), SWEEP_IO_ON(what, "threads", false)

/* Runs those that are for the test device, in a scratch folder. */
int sweep_main(const struct CMUnitTest *sweeps, size_t count, CMFixtureFunction setup);

struct site {
	const char *text;
	const char *file;
	int line;
};

#define SITE(text) ((struct site){ text, __FILE__, __LINE__ })

/* Makes a call, and again if a fault made it fail. The play ends here if the device has failed. */
#define TRY(call)                                                                                  \
	for (int tries = 0; sweep_begin_call(), sweep_must_retry(call, tries, SITE(#call));)       \
	tries++
/* For a call that must not be made twice. True if it failed. */
#define FAILED(call) (sweep_begin_call(), sweep_judge(call, SITE(#call)))
/* Ends the play, and fails the sweep, unless it holds. */
#define CHECK(condition) ((condition) ? (void)0 : sweep_refute(SITE(#condition)))

/* Leaves the rest of the play with no faults. */
void sweep_heal(void);
bool sweep_has_struck(void);
/* Fails the sweep unless every turn gives this result. */
void sweep_expect_same(uint64_t result);
/* For a failure whose message is not the thread's: it stands for the rest of this call. */
void sweep_use_message(const char *text);
/* Empties the scratch folder of a file or a folder. */
void scratch_remove(const char *path);

void sweep_begin_call(void);
bool sweep_judge(int result, struct site site);
bool sweep_must_retry(int result, int tries, struct site site);
_Noreturn void sweep_refute(struct site site);

/* Options start with their size. */
#define OPTIONS(kind, ...)                                                                         \
	(&(struct vramp_##kind##_options){ .size = sizeof(struct vramp_##kind##_options),          \
					   __VA_ARGS__ })

#endif
