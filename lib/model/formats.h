/* SPDX-License-Identifier: MIT */
/* The readers. Each adds a file's tensors to the model, unsorted. */
#ifndef MODEL_FORMATS_H
#define MODEL_FORMATS_H

#include "model/model.h"

#define FORMAT_SAFETENSORS "safetensors"
#define FORMAT_GGUF "gguf"

/* The file is already the model's. */
int safetensors_read(struct vramp_model *model, struct vramp_file *file);

/* Likewise, and adds the other parts of a split model. */
int gguf_read(struct vramp_model *model, struct vramp_file *file);

/* Adds the shards that an index lists. */
int index_read(struct vramp_model *model, struct vramp_file *file);

#endif
