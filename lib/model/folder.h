/* SPDX-License-Identifier: MIT */
#ifndef MODEL_FOLDER_H
#define MODEL_FOLDER_H

#include "model/model.h"

/* Adds the weights in a file, or all of those that it lists or is a part of. */
int model_read_file(struct vramp_model *model, const char *path);

/* Adds the one model that a folder holds. */
int model_read_folder(struct vramp_model *model, const char *folder);

#endif
