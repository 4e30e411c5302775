// SPDX-License-Identifier: MIT
/*
 * The functions that we look up by version are those that cuda.h would link to. It runs on
 * whichever libcuda.so.1 is found, and needs no GPU.
 */
#include <dlfcn.h>

#include "drv/cuda/driver.h"
#include "tests/support/test.h"

#define QUOTE(name) #name
#define LINKED_NAME(name) QUOTE(name)

static void expect_export(void *library, const char *name, void *function)
{
	if (function != dlsym(library, name))
		fail_msg("the driver gave another function in place of %s", name);
}

static void each_function_has_the_signature_that_we_call(void **state)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
	struct cuda_driver driver = { 0 };

	(void)state;
	if (cuda_driver_load(&driver) && !driver.version) {
		print_message("there is no libcuda.so.1 of CUDA 12 or later\n");
		/* A library that has any of the functions must have them all. */
		assert_null(driver.GetErrorName);
		skip();
	}
#define EXPECT(name, since) expect_export(library, LINKED_NAME(cu##name), driver.name);
	CUDA_FUNCTIONS(EXPECT)
#undef EXPECT
	expect_export(library,
		      driver.batch_version < 13000 ? "cuMemcpyBatchAsync" : "cuMemcpyBatchAsync_v2",
		      driver.batch_copy);
	expect_export(library,
		      driver.version < 12080 ? "cuEventElapsedTime" : "cuEventElapsedTime_v2",
		      driver.EventElapsedTime);
	expect_export(library, "cuStreamGetCaptureInfo", driver.StreamGetCaptureInfo);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_function_has_the_signature_that_we_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
