/* SPDX-License-Identifier: MIT */
/* Tells weights from what often stands in their place, by a file's first bytes. */
#ifndef MODEL_SNIFF_H
#define MODEL_SNIFF_H

#include "model/model.h"

enum content {
	CONTENT_SAFETENSORS,
	CONTENT_GGUF,
	CONTENT_JSON,
};

/* Returns the content, or fails with what the file is instead. */
int sniff(struct vramp_file *file);

/* Adds a file that `referrer` needs, and that must have the given content, to the model. */
int sniff_add_shard(struct vramp_model *model, const char *path, const char *referrer,
		    enum content content, struct vramp_file **file);

#endif
