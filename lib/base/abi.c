// SPDX-License-Identifier: MIT
#include "base/abi.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

/* Far above any struct of ours, so that a size left uninitialised is likely to be caught. */
#define LARGEST_STRUCT 4096

const char *vramp_version(void)
{
	return PACKAGE_VERSION;
}

int abi_check_size(size_t size)
{
	if (size < sizeof(uint64_t) || size > LARGEST_STRUCT || size % sizeof(uint32_t))
		return fail(EINVAL,
			    "a struct's size is given as %zu: set it to the struct's sizeof", size);
	return 0;
}

int abi_read_element(void *ours, size_t our_size, const void *array, size_t element_size,
		     size_t index)
{
	const unsigned char *theirs = (const unsigned char *)array + index * element_size;
	int ret = abi_check_size(element_size);

	if (ret)
		return ret;
	for (size_t i = our_size; i < element_size; i++) {
		if (theirs[i])
			return fail(EINVAL,
				    "a field at offset %zu is set that vramp %s does not know", i,
				    PACKAGE_VERSION);
	}
	memset(ours, 0, our_size);
	memcpy(ours, theirs, min_u64(our_size, element_size));
	return 0;
}

void abi_write_element(void *array, size_t element_size, size_t index, const void *ours,
		       size_t our_size)
{
	unsigned char *theirs = (unsigned char *)array + index * element_size;

	memset(theirs, 0, element_size);
	memcpy(theirs, ours, min_u64(our_size, element_size));
}

int abi_read(void *ours, size_t our_size, const void *theirs)
{
	if (!theirs) {
		memset(ours, 0, our_size);
		return 0;
	}
	return abi_read_element(ours, our_size, theirs, *(const uint32_t *)theirs, 0);
}

int abi_write(void *theirs, const void *ours, size_t our_size)
{
	uint32_t size;
	int ret;

	if (!theirs)
		return fail(EINVAL, "the struct to fill is NULL");
	size = *(const uint32_t *)theirs;
	ret = abi_check_size(size);
	if (ret)
		return ret;
	abi_write_element(theirs, size, 0, ours, our_size);
	*(uint32_t *)theirs = size;
	return 0;
}

int abi_check_flags(uint32_t flags, uint32_t known)
{
	if (flags & ~known)
		return fail(EINVAL,
			    "flags or reserved bits 0x%x are set that vramp %s does not know",
			    flags & ~known, PACKAGE_VERSION);
	return 0;
}
