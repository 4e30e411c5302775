/* SPDX-License-Identifier: MIT */
/* Public structs cross the API at whatever size the caller was compiled with. */
#ifndef BASE_ABI_H
#define BASE_ABI_H

#include <stddef.h>
#include <stdint.h>
#include <vramp/common.h>

/* Refuses what cannot be the sizeof of any struct of ours. */
int abi_check_size(size_t size);

/* Copies one array element in. Fields that the caller lacks are zero; ones we lack must be. */
int abi_read_element(void *ours, size_t our_size, const void *array, size_t element_size,
		     size_t index);
/* Copies one array element out, and zeroes the fields that we lack. */
void abi_write_element(void *array, size_t element_size, size_t index, const void *ours,
		       size_t our_size);

/* The same for a struct that starts with its size. Reading NULL gives the defaults. */
int abi_read(void *ours, size_t our_size, const void *theirs);
int abi_write(void *theirs, const void *ours, size_t our_size);

/* Refuses bits outside `known`. A reserved field is checked with none known. */
int abi_check_flags(uint32_t flags, uint32_t known);

/* abi_read() and both checks, for options that have `flags` and `reserved`. */
#define abi_read_options(ours, theirs, known)                                                      \
	(abi_read(ours, sizeof(*(ours)), theirs)                                                   \
		 ?: abi_check_flags(((ours)->flags & ~(known)) ?: (ours)->reserved, 0))

/* The bytes that a budget or a capacity in a caller's options stands for. */
static inline uint64_t abi_budget(uint64_t given, uint64_t by_default)
{
	return given == VRAMP_NO_BUDGET ? 0 : given ?: by_default;
}

#endif
