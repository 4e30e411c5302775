// SPDX-License-Identifier: MIT
/* The Hugging Face cache: models--ORG--NAME/{refs/main, snapshots/REVISION/, blobs/}. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "model/formats.h"

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define NAME_CHARACTERS WORD_CHARACTERS "-."
#define REVISION_MAX_BYTES 128

/* In the order in which huggingface_hub consults them. */
static const struct {
	const char *variable, *below;
} cache_roots[] = {
	{ "HF_HUB_CACHE", "" },
	{ "HUGGINGFACE_HUB_CACHE", "" },
	{ "HF_HOME", "/hub" },
	{ "XDG_CACHE_HOME", "/huggingface/hub" },
	{ "HOME", "/.cache/huggingface/hub" },
};

/* The value of the $NAME or ${NAME} at `*text`, which it passes; or NULL. */
static const char *take_variable(const char **text)
{
	const char *start = *text + 1 + ((*text)[1] == '{'), *value;
	bool braces = start[-1] == '{';
	size_t length = braces ? strcspn(start, "}") : strspn(start, WORD_CHARACTERS);
	char name[PATH_MAX];

	if ((braces && !start[length]) || path_format(name, "%.*s", (int)length, start))
		return NULL;
	value = secure_getenv(name);
	if (value)
		*text = start + length + braces;
	return value;
}

/* As huggingface_hub does: ~ and variables that are set are replaced, and nothing else. */
static int expand(const char *text, char *path)
{
	const char *home = secure_getenv("HOME");
	bool at_home = home && text[0] == '~' && (!text[1] || text[1] == '/');
	int ret = path_format(path, "%s", at_home ? home : "");

	for (text += at_home; !ret && *text;) {
		const char *value = *text == '$' ? take_variable(&text) : NULL;
		char before[PATH_MAX];

		memcpy(before, path, strlen(path) + 1);
		ret = value ? path_format(path, "%s%s", before, value)
			    : path_format(path, "%s%c", before, *text++);
	}
	return ret;
}

static int find_cache(char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(cache_roots); i++) {
		const char *root = secure_getenv(cache_roots[i].variable);
		char expanded[PATH_MAX];

		if (root && *root)
			return expand(root, expanded)
				       ?: path_format(path, "%s%s", expanded, cache_roots[i].below);
	}
	return -ENOENT;
}

/* ORG/NAME, or the bare NAME of the oldest models. */
static bool is_hub_name(const char *name)
{
	size_t length = strspn(name, NAME_CHARACTERS);

	if (!length || *name == '.' || path_ends_with(name, ".safetensors") ||
	    path_ends_with(name, ".gguf") || path_ends_with(name, ".json"))
		return false;
	if (name[length] == '/' && name[length + 1])
		length += 1 + strspn(name + length + 1, NAME_CHARACTERS);
	return !name[length];
}

int hub_find(const char *name, char *folder)
{
	const char *base = path_base(name);
	int organisation = base > name ? (int)(base - name) - 1 : 0;
	char cache[PATH_MAX];

	if (!is_hub_name(name) || find_cache(cache))
		return fail_missing(name, NULL);
	if (!path_format(folder, "%s/models--%.*s%s%s", cache, organisation, name,
			 organisation ? "--" : "", base) &&
	    path_is_folder(folder))
		return 0;
	return fail(ENOENT,
		    "%s: no such file or directory, and not a model in the Hugging Face cache at "
		    "%s; if it is on the hub, fetch it with 'hf download %s'",
		    name, cache, name);
}

bool hub_is_repository(const char *folder)
{
	char path[PATH_MAX];

	if (path_join(path, folder, "snapshots") || !path_is_folder(path))
		return false;
	return (!path_join(path, folder, "refs") && path_is_folder(path)) ||
	       (!path_join(path, folder, "blobs") && path_is_folder(path));
}

static int follow_reference(const char *reference, const char *snapshots, char *snapshot)
{
	char revision[REVISION_MAX_BYTES + 1] = { 0 };
	struct vramp_file *file;
	int ret = vramp_file_open(reference, &file);

	if (ret)
		return ret;
	ret = vramp_file_read(file, revision, 0,
			      min_u64(vramp_file_bytes(file), REVISION_MAX_BYTES));
	vramp_file_close(file);
	revision[strcspn(revision, " \r\n")] = '\0';
	if (!ret)
		ret = path_join(snapshot, snapshots, revision);
	if (ret)
		return ret;
	if (!*revision || strpbrk(revision, "./") || !path_is_folder(snapshot))
		return fail(ENOENT,
			    "%s: names the revision '%s', which is not in %s; download the model "
			    "again",
			    reference, revision, snapshots);
	return 0;
}

static int only_snapshot(const char *snapshots, char *snapshot)
{
	struct listing listing;
	int ret = listing_read(snapshots, &listing);

	if (ret)
		return ret;
	if (listing.count == 1)
		ret = path_join(snapshot, snapshots, listing.entries[0]->d_name);
	else if (listing.count)
		ret = fail(EINVAL, "%s: holds %d revisions and none is 'main'; name one of them",
			   snapshots, listing.count);
	else
		ret = fail(ENOENT, "%s: holds no revision; download the model again", snapshots);
	listing_free(&listing);
	return ret;
}

int hub_snapshot(const char *folder, char *snapshot)
{
	char reference[PATH_MAX], snapshots[PATH_MAX];

	if (path_join(reference, folder, "refs/main") || path_join(snapshots, folder, "snapshots"))
		return -ENAMETOOLONG;
	if (access(reference, F_OK))
		return only_snapshot(snapshots, snapshot);
	return follow_reference(reference, snapshots, snapshot);
}
