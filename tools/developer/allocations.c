// SPDX-License-Identifier: MIT
/*
 * Points the allocator's slots in libvramp's import table at counting wrappers, and those in
 * libc's too, through which strdup() and its like allocate. Defining malloc() in the command would
 * be simpler, but would tax every subcommand and clash with sanitizers and preloaded allocators.
 */
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/bench/developer.h"

/* The C library allocates on a new thread before ThreadSanitizer has set that thread up. */
#define UNTRACED __attribute__((no_sanitize("thread")))

static _Atomic uint64_t seen;

UNTRACED static void *counted_malloc(size_t bytes)
{
	seen++;
	return malloc(bytes);
}

UNTRACED static void *counted_calloc(size_t count, size_t bytes)
{
	seen++;
	return calloc(count, bytes);
}

UNTRACED static void *counted_realloc(void *pointer, size_t bytes)
{
	seen++;
	return realloc(pointer, bytes);
}

UNTRACED static void *counted_aligned_alloc(size_t alignment, size_t bytes)
{
	seen++;
	return aligned_alloc(alignment, bytes);
}

UNTRACED static int counted_posix_memalign(void **pointer, size_t alignment, size_t bytes)
{
	seen++;
	return posix_memalign(pointer, alignment, bytes);
}

static void redirect(const char *name, uintptr_t slot)
{
	static const struct {
		const char *name;
		void *wrapper;
	} wrappers[] = {
		{ "malloc", counted_malloc },
		{ "calloc", counted_calloc },
		{ "realloc", counted_realloc },
		{ "aligned_alloc", counted_aligned_alloc },
		{ "posix_memalign", counted_posix_memalign },
	};

	for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++) {
		if (!strcmp(name, wrappers[i].name) &&
		    !mprotect((void *)align_down(slot, getpagesize()), 1, PROT_READ | PROT_WRITE))
			*(void **)slot = wrappers[i].wrapper;
	}
}

static uintptr_t dynamic_value(const struct link_map *object, long tag)
{
	const ElfW(Dyn) *entry = object->l_ld;

	while (entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	return entry->d_un.d_val;
}

/* Some loaders relocate the dynamic section's addresses, and some leave them as offsets. */
static const void *dynamic_table(const struct link_map *object, long tag)
{
	uintptr_t value = dynamic_value(object, tag);

	return (const void *)(value < object->l_addr ? value + object->l_addr : value);
}

static void redirect_table(const struct link_map *object, long table_tag, long bytes_tag)
{
	const ElfW(Rela) *imports = dynamic_table(object, table_tag);
	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);

	for (size_t i = 0; i < dynamic_value(object, bytes_tag) / sizeof(*imports); i++)
		redirect(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name,
			 object->l_addr + imports[i].r_offset);
}

static void watch(void)
{
	for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
		if (strstr(object->l_name, "/libvramp.so") || strstr(object->l_name, "/libc.so")) {
			redirect_table(object, DT_JMPREL, DT_PLTRELSZ);
			redirect_table(object, DT_RELA, DT_RELASZ);
		}
	}
}

uint64_t allocations_seen(void)
{
	static bool watching;

	if (!watching)
		watch();
	watching = true;
	return seen;
}
