/* SPDX-License-Identifier: MIT */
/* Which line of the user's a PyTorch stack stands for. */
#ifndef TOOLS_PEAK_FRAMES_H
#define TOOLS_PEAK_FRAMES_H

#include "tools/peak/dump.h"
#include "tools/peak/pickle.h"

/* The site of a dict's "frames". If it has none, the site is named `unknown`. */
uint32_t site_of_frames(struct dump *dump, const struct pickle *pickle, uint32_t dict,
			const char *unknown);

#endif
