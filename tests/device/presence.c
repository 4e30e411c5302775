// SPDX-License-Identifier: MIT
/* Telling a machine with a GPU that CUDA cannot see from one with none, on trees made up here. */
#include <stdio.h>

#include "base/numbers.h"
#include "drv/cuda/presence.h"
#include "tests/support/test.h"

#define CARD "sys/bus/pci/devices/0000:3b:00.0"
#define PCI(vendor, class)                                                                         \
	"mkdir -p " CARD " && echo " vendor " >" CARD "/vendor && echo " class " >" CARD "/class"
#define BOUND_TO(driver) " && ln -s ../../../bus/pci/drivers/" driver " " CARD "/driver"

static void a_gpu_shows_by_its_node_or_by_lacking_its_module(void **state)
{
	static const struct {
		const char *commands;
		const char *sign;
	} machines[] = {
		{ "true", NULL },
		{ "mkdir dev && touch dev/nvidiactl dev/nvidia-uvm", NULL },
		{ "mkdir dev && touch dev/nvidiactl dev/nvidia12", "dev/nvidia12" },
		{ "mkdir -p usr/lib/wsl/lib && touch usr/lib/wsl/lib/libcuda.so.1", "wsl" },
		{ PCI("0x10de", "0x030200"), CARD },
		{ PCI("0x10de", "0x030000") BOUND_TO("nouveau"), CARD },
		{ PCI("0x10de", "0x030200") BOUND_TO("nvidia"), NULL },
		{ PCI("0x10de", "0x030200") BOUND_TO("vfio-pci"), NULL },
		{ PCI("0x10de", "0x060400"), NULL },
		{ PCI("0x1002", "0x030000"), NULL },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
		char root[] = "/tmp/vramp-machine-XXXXXX", command[512], sign[256];
		bool present;

		assert_non_null(mkdtemp(root));
		snprintf(command, sizeof(command), "cd %s && %s", root, machines[i].commands);
		assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
		present = gpu_is_present(root, sign, sizeof(sign));
		snprintf(command, sizeof(command), "rm -r %s", root);
		assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
		if (machines[i].sign ? !present || !strstr(sign, machines[i].sign) : present)
			fail_msg("misjudged: %s", machines[i].commands);
	}
}

static void only_a_list_that_names_no_gpu_hides_them(void **state)
{
	static const char *const none[] = { "", " ", "-1", "-1,0", "NoDevFiles", "none" };
	static const char *const some[] = { "0", "7,-1", " 1", "GPU-8932f937", "MIG-8932f937" };

	(void)state;
	unsetenv("CUDA_VISIBLE_DEVICES");
	assert_false(gpus_are_hidden());
	for (size_t i = 0; i < ARRAY_SIZE(none); i++) {
		setenv("CUDA_VISIBLE_DEVICES", none[i], 1);
		assert_true(gpus_are_hidden());
	}
	for (size_t i = 0; i < ARRAY_SIZE(some); i++) {
		setenv("CUDA_VISIBLE_DEVICES", some[i], 1);
		assert_false(gpus_are_hidden());
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gpu_shows_by_its_node_or_by_lacking_its_module),
		cmocka_unit_test(only_a_list_that_names_no_gpu_hides_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
