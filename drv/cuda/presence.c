// SPDX-License-Identifier: MIT
#include "drv/cuda/presence.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/kernel_file.h"
#include "base/numbers.h"

#define PCI_VENDOR_NVIDIA 0x10de
#define PCI_CLASS_DISPLAY 0x03

/* CUDA stops at the first entry that names no GPU, such as "-1" or Slurm's "NoDevFiles". */
bool gpus_are_hidden(void)
{
	const char *list = secure_getenv("CUDA_VISIBLE_DEVICES");

	if (!list)
		return false;
	list += strspn(list, " ");
	return !isdigit((unsigned char)*list) && strncmp(list, "GPU-", 4) != 0 &&
	       strncmp(list, "MIG-", 4) != 0;
}

/* A cgroup's refusal is EPERM, and means that the GPU is another job's. */
static bool is_our_node(const char *path)
{
	return !access(path, R_OK) || errno == EACCES;
}

/* With NVIDIA's module the nodes tell, since sysfs also shows a container the GPUs it lacks. */
static bool is_gpu_without_module(const char *path)
{
	char link[PATH_MAX], driver[PATH_MAX] = "";

	if ((int)kernel_number(0, "", "%s/vendor", path) != PCI_VENDOR_NVIDIA ||
	    (int)kernel_number(0, "", "%s/class", path) >> 16 != PCI_CLASS_DISPLAY)
		return false;
	snprintf(link, sizeof(link), "%s/driver", path);
	if (readlink(link, driver, sizeof(driver) - 1) < 0)
		return true;
	/* One that is bound to VFIO is a virtual machine's. */
	return strcmp(basename(driver), "nvidia") != 0 && !strstr(basename(driver), "vfio");
}

static const struct {
	const char *pattern;
	bool (*counts)(const char *path);
} signs[] = {
	{ "/dev/nvidia[0-9]*", is_our_node },
	{ "/usr/lib/wsl/lib/libcuda.so.1", is_our_node },
	{ "/sys/bus/pci/devices/*", is_gpu_without_module },
};

bool gpu_is_present(const char *root, char *sign, size_t capacity)
{
	bool present = false;

	for (size_t i = 0; !present && i < ARRAY_SIZE(signs); i++) {
		char pattern[PATH_MAX];
		glob_t found = { 0 };

		snprintf(pattern, sizeof(pattern), "%s%s", root, signs[i].pattern);
		glob(pattern, 0, NULL, &found);
		for (size_t j = 0; !present && j < found.gl_pathc; j++) {
			present = signs[i].counts(found.gl_pathv[j]);
			snprintf(sign, capacity, "%s", found.gl_pathv[j]);
		}
		globfree(&found);
	}
	return present;
}
