// SPDX-License-Identifier: MIT
/* What a transformers configuration says of its weights. */
#include <stdlib.h>
#include <string.h>

#include "model/formats.h"
#include "model/members.h"

static void config_close(struct json_source *config)
{
	free(config->text);
	vramp_file_close(config->file);
}

/* In place of the one that it held. */
static int config_read(struct json_source *config, const char *path)
{
	struct vramp_file *file;
	int ret = vramp_file_open(path, &file);

	if (ret)
		return ret;
	config_close(config);
	*config = (struct json_source){ .file = file, .noun = "configuration" };
	return json_source_read(config, vramp_file_bytes(file));
}

/*
 * Gives NULL where there is no such member; a file that never mentions it need not be sound. No
 * other is parsed, since Python writes NaN and Infinity, which jansson refuses.
 */
static int find_member(const struct json_source *config, const char *quoted, json_t **value)
{
	struct json_span span;
	int found = strstr(config->text, quoted) ? members_find(config, quoted, &span) : 0;

	*value = NULL;
	return found > 0 ? span_parse(config, &span, value) : found;
}

/* config.json may defer to a config.VERSION.json. A current transformers takes the last. */
static int follow_versions(struct json_source *config, const char *folder, char *path)
{
	const char *last = "";
	json_t *names;
	int ret = find_member(config, "\"configuration_files\"", &names);

	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i)) ?: "";

		if (!strncmp(name, "config.", strlen("config.")) && path_ends_with(name, ".json") &&
		    strcmp(name, "config.json") != 0 && !path_leaves_folder(name) &&
		    strcmp(name, last) > 0)
			last = name;
	}
	if (*last)
		ret = path_join(path, folder, last) ?: config_read(config, path);
	json_decref(names);
	return ret;
}

static int locate(const char *folder, const char *config, const char *name, char *path)
{
	int ret;

	if (!name || !*name || path_leaves_folder(name))
		return fail(EBADMSG, "%s: transformers_weights must name a file inside its folder",
			    config);
	ret = path_join(path, folder, name);
	return ret || path_is_file(path) ? ret : fail_missing(path, config);
}

int config_find_weights(const char *folder, char *path)
{
	struct json_source config = { 0 };
	char source[PATH_MAX];
	json_t *name = NULL;
	int ret = path_join(source, folder, "config.json");

	*path = '\0';
	if (ret || !path_is_file(source))
		return ret;
	ret = config_read(&config, source) ?: follow_versions(&config, folder, source);
	if (!ret)
		ret = find_member(&config, "\"transformers_weights\"", &name);
	if (name && !json_is_null(name))
		ret = locate(folder, source, json_string_value(name), path);
	json_decref(name);
	config_close(&config);
	return ret;
}
