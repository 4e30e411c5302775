// SPDX-License-Identifier: MIT
#include "model/config.h"

#include <stdlib.h>
#include <string.h>

#include "model/members.h"
#include "model/model.h"
#include "model/paths.h"

struct config {
	struct json_source source;
	struct json_span whole;
};

static void config_close(struct config *config)
{
	free(config->source.text);
	vramp_file_close(config->source.file);
}

/* In place of the one that it held. */
static int config_read(struct config *config, const char *path)
{
	struct vramp_file *file;
	int ret = vramp_file_open(path, &file);

	if (ret)
		return ret;
	config_close(config);
	config->source = (struct json_source){ .file = file, .noun = "configuration" };
	ret = json_source_read(&config->source, vramp_file_bytes(file), &config->whole);
	if (!ret)
		config->whole.start = skip_bom(config->whole.start);
	return ret;
}

/*
 * Gives NULL where there is no such member; a file that never mentions it need not be sound. No
 * other is parsed, since Python writes NaN and Infinity, which jansson refuses.
 */
static int find_member(const struct config *config, const char *quoted, json_t **value)
{
	struct members members = members_of(&config->source, &config->whole);
	struct member member, last = { 0 };
	json_t *key;
	int ret;

	*value = NULL;
	if (!strstr(config->source.text, quoted))
		return 0;
	while ((ret = members_next(&members, &member)) > 0) {
		if (member_is(&member, quoted))
			last = member;
	}
	if (ret || !last.key.start)
		return ret;
	ret = member_parse(&config->source, &last, &key, value);
	if (!ret)
		json_decref(key);
	return ret;
}

/* config.json may defer to a config.VERSION.json. A current transformers takes the last. */
static int follow_versions(struct config *config, const char *folder, char *path)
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
	struct config config = { 0 };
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
