/* SPDX-License-Identifier: MIT */
/* How much of a host budget is set aside for reads. */
#ifndef BASE_STAGING_H
#define BASE_STAGING_H

#include "base/numbers.h"

/* Half of it is filling at a time, and a virtual disk can need 64 MiB under way for full speed. */
#define MOST_STAGING (128 * MIB)

#endif
