// SPDX-License-Identifier: MIT
/* model.safetensors.index.json, whose weight_map gives the shard of each tensor. */
#include <stdlib.h>

#include "model/formats.h"
#include "model/members.h"

struct index {
	struct vramp_model *model;
	struct json_source source;
	json_t *shards; /* each name read so far, to [first, count] of its tensors in the model */
	size_t listed;
};

static int find_weight_map(const struct json_source *source, struct json_span *map)
{
	int found = members_find(source, "\"weight_map\"", map);

	if (found < 0)
		return found;
	if (!found)
		return fail_file(EBADMSG, source->file,
				 "is JSON without a weight_map, so neither weights nor an index of "
				 "them; name the model's folder, or download the file again");
	if (found > 1)
		return fail_file(EBADMSG, source->file, "has a duplicate weight_map");
	if (map->values > MODEL_MAX_TENSORS + 1)
		return fail_file(E2BIG, source->file,
				 "the index is too large: the limit is %d tensors",
				 MODEL_MAX_TENSORS);
	return 0;
}

static int add_shard(struct index *index, const char *name)
{
	const char *index_path = vramp_file_path(index->source.file);
	struct vramp_model *model = index->model;
	size_t first = model->count;
	struct vramp_file *file;
	char path[PATH_MAX];
	json_t *range;
	int ret;

	if (path_leaves_folder(name))
		return fail_file(EBADMSG, index->source.file,
				 "lists the shard " NAME ", which is outside its folder", name);
	ret = path_format(path, "%.*s%s", (int)(path_base(index_path) - index_path), index_path,
			  name)
		      ?: sniff_add_shard(model, path, index_path, CONTENT_SAFETENSORS, &file);
	if (!ret)
		ret = safetensors_read(model, file) ?: model_sort(model, first);
	if (ret)
		return ret;
	range = json_pack("[II]", (json_int_t)first, (json_int_t)(model->count - first));
	return json_object_set_new(index->shards, name, range) ? fail_no_memory() : 0;
}

static int check_entry(void *context, const char *tensor, const json_t *value)
{
	const char *shard = json_string_value(value);
	struct index *index = context;
	const json_t *range;
	int ret;

	if (!shard || !*shard)
		return fail_file(EBADMSG, index->source.file, "gives no file name for tensor " NAME,
				 tensor);
	ret = json_object_get(index->shards, shard) ? 0 : add_shard(index, shard);
	if (ret)
		return ret;
	range = json_object_get(index->shards, shard);
	if (!model_search(index->model, json_integer_value(json_array_get(range, 0)),
			  json_integer_value(json_array_get(range, 1)), tensor))
		return fail_file(EBADMSG, index->source.file,
				 "lists tensor " NAME " in %s, where it is missing; download the "
				 "index and its shards from one revision",
				 tensor, shard);
	if (++index->listed > index->model->count)
		return fail_file(EBADMSG, index->source.file,
				 "has a duplicate tensor name in its weight_map");
	return 0;
}

int index_read(struct vramp_model *model, struct vramp_file *file)
{
	struct index index = {
		.model = model,
		.source = { .file = file, .noun = "index" },
		.shards = json_object(),
	};
	struct json_span map;
	int ret;

	if (!index.shards)
		return fail_no_memory();
	model->format = FORMAT_SAFETENSORS;
	ret = json_source_read(&index.source, vramp_file_bytes(file))
		      ?: find_weight_map(&index.source, &map);
	if (!ret)
		ret = members_visit(&index.source, map, NULL, check_entry, &index);
	if (!ret && !index.listed)
		ret = fail_file(EBADMSG, file, "lists no tensors" DOWNLOAD_AGAIN);
	free(index.source.text);
	json_decref(index.shards);
	return ret;
}
