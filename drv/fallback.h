/* SPDX-License-Identifier: MIT */
/* The slower ways to read that have been taken, and what would open the faster ones. */
#ifndef DRV_FALLBACK_H
#define DRV_FALLBACK_H

#include <stdatomic.h>

#include "base/log.h"

struct fallbacks {
	struct logger logger;
	_Atomic uint32_t taken; /* enum vramp_fallback */
};

/* `error` is the negative errno of the refusal. */
const char *fallback_remedy(enum vramp_fallback fallback, int error);

/* Logs it the first time. Only VRAMP_FALLBACK_NO_DIRECT has a path. */
void fallback_take(struct fallbacks *fallbacks, enum vramp_fallback fallback, const char *path,
		   int error);

#endif
