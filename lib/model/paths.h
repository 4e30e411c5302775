/* SPDX-License-Identifier: MIT */
/* The names of a model's files. Results go to buffers of PATH_MAX bytes. */
#ifndef MODEL_PATHS_H
#define MODEL_PATHS_H

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>

/* -ENAMETOOLONG. */
int path_format(char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));
int path_join(char *path, const char *folder, const char *name);
const char *path_base(const char *path);
bool path_ends_with(const char *path, const char *end);
bool path_is_folder(const char *path);
bool path_is_file(const char *path);
/* By the name alone: symbolic links may lead out, as those of the Hugging Face cache do. */
bool path_leaves_folder(const char *name);

/* Explains a file that is not there. `referrer` is the file that needs it, or NULL. */
int fail_missing(const char *path, const char *referrer);

/* A name such as model-00002-of-00005.gguf. */
struct part_name {
	const char *path;
	int digits_start, digits; /* of the part's number */
	unsigned int number, count;
};

bool part_name_parse(const char *path, struct part_name *name);
int part_path(char *path, const struct part_name *name, unsigned int number);

/* A folder's entries, without hidden ones, in natural order. */
struct listing {
	struct dirent **entries;
	int count;
};

int listing_read(const char *folder, struct listing *listing);
void listing_free(struct listing *listing);

#endif
