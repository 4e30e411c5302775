/* SPDX-License-Identifier: MIT */
#ifndef DRV_FILE_H
#define DRV_FILE_H

#include <vramp/file.h>

/* A reference of one's own, dropped with vramp_file_close(). */
void file_retain(struct vramp_file *file);

#endif
