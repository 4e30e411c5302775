/* SPDX-License-Identifier: MIT */
/* What XLA's buffers are called, and which source lines they come from. */
#ifndef TOOLS_PEAK_HLO_NAMES_H
#define TOOLS_PEAK_HLO_NAMES_H

#include "tools/peak/dump.h"
#include "tools/peak/hlo.pb-c.h"

struct hlo_names {
	const Hlo__Frames *frames;
	LIST(const Hlo__Instruction *) instructions; /* by id */
};

/* `module` may be NULL. */
void hlo_names_open(struct hlo_names *names, const Hlo__Module *module);
void hlo_names_close(struct hlo_names *names);

/* As XLA writes it: "fusion.3", or "while.1{0,2}" inside a tuple. To free(). */
char *hlo_buffer_name(const struct hlo_names *names, const Hlo__Buffer *buffer);

/* Its source line; or else the operation that it was traced from, or its opcode. */
uint32_t hlo_buffer_site(const struct hlo_names *names, const Hlo__Buffer *buffer,
			 struct dump *dump);

#endif
