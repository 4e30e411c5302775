// SPDX-License-Identifier: MIT
#include "tools/fallbacks.h"

#include <vramp/cache.h>

#include "base/numbers.h"
#include "tools/text.h"

static const struct {
	enum vramp_fallback bit;
	const char *name, *meaning;
} known[] = {
	{ VRAMP_FALLBACK_NO_URING, "no_uring", "io_uring is refused, so threads read the files" },
	{ VRAMP_FALLBACK_NO_DIRECT, "no_direct",
	  "O_DIRECT is refused, so reads pass through the page cache" },
	{ VRAMP_FALLBACK_NO_FIXED_BUFFERS, "no_fixed_buffers",
	  "staging is not registered with io_uring, so each read pins its buffer" },
	{ VRAMP_FALLBACK_NO_VMM, "no_vmm",
	  "no virtual memory management, so the arena is plain allocations" },
	{ VRAMP_FALLBACK_NO_BATCH_COPY, "no_batch_copy",
	  "no batch copies, so each copy is a driver call" },
	{ VRAMP_FALLBACK_PAGEABLE, "pageable", "uploads come from memory that is not pinned" },
	{ VRAMP_FALLBACK_NO_UDMABUF, "no_udmabuf",
	  "no udmabufs, so the arena is dumb buffers, which reads reach only by a copy" },
	{ VRAMP_FALLBACK_NO_SCATTER_KERNEL, "no_scatter_kernel",
	  "no scatter kernel, so small scattered pieces go as plain copies" },
};

const char *fallback_name(uint64_t fallback)
{
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (fallback == known[i].bit)
			return known[i].name;
	}
	return "unknown";
}

json_t *fallbacks_json(uint32_t fallbacks)
{
	json_t *names = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (fallbacks & known[i].bit)
			json_array_append_new(names, json_string(known[i].name));
	}
	return names;
}

void fallbacks_print(const char *label, int margin, uint32_t fallbacks)
{
	if (!fallbacks)
		print_line("%-*snone", margin, label);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (fallbacks & known[i].bit) {
			print_line("%-*s%s", margin, label, known[i].meaning);
			label = "";
		}
	}
}

const char *io_name(uint32_t io)
{
	static const char *const names[] = {
		[VRAMP_IO_AUTO] = "auto",
		[VRAMP_IO_URING] = "uring",
		[VRAMP_IO_THREADS] = "threads",
	};

	return io < ARRAY_SIZE(names) ? names[io] : NULL;
}

const char *tier_name(uint32_t tier)
{
	return tier == VRAMP_TIER_DEVICE ? "device" : "host";
}
