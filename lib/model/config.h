/* SPDX-License-Identifier: MIT */
/* What a transformers configuration says of its weights. */
#ifndef MODEL_CONFIG_H
#define MODEL_CONFIG_H

/* Sets `path`, of PATH_MAX bytes, to the file that `transformers_weights` names, or else to "". */
int config_find_weights(const char *folder, char *path);

#endif
