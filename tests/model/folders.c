// SPDX-License-Identifier: MIT
/* Which files make a model: folders, indexes and the Hugging Face cache. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/model/fixture.h"

#define INDEX "m/model.safetensors.index.json"
#define REPOSITORY "hub/models--org--name"
#define SNAPSHOT REPOSITORY "/snapshots/abc123"

static void an_index_chooses_the_shards(void **state)
{
	(void)state;
	write_shard("m/one.safetensors", "l.10");
	write_shard("m/parts/two.safetensors", "l.9");
	write_shard("m/consolidated.safetensors", "l.9");
	write_json(INDEX, "\xef\xbb\xbf{'metadata': {'total_size': 8},\r\n 'weight_map': {\r\n"
			  "'l.10': 'one.safetensors', 'l.9': 'parts/two.safetensors'}\r\n}\r\n");
	assert_names("m", "l.9 l.10");
	assert_names("m/", "l.9 l.10");
	assert_names(INDEX, "l.9 l.10");
	assert_names("m/one.safetensors", "l.10");
}

static void faults_in_an_index_are_named(void **state)
{
	static const struct {
		const char *index;
		int code;
		const char *words;
	} cases[] = {
		{ "{'weight_map':{'a':'gone.safetensors'}}", ENOENT,
		  "m/gone.safetensors: this shard is missing" },
		{ "{'weight_map':{'a':'lfs.safetensors'}}", EBADMSG,
		  "m/lfs.safetensors: is a Git LFS" },
		{ "{'weight_map':{'b':'a.safetensors'}}", EBADMSG,
		  "lists tensor 'b' in a.safetensors" },
		{ "{'weight_map':{'a':'../m/a.safetensors'}}", EBADMSG, "outside its folder" },
		{ "{'weight_map':{'a':'model.safetensors.index.json'}}", EBADMSG,
		  "is not a safetensors file" },
		{ "{'weight_map':{'a':7}}", EBADMSG, "no file name for tensor 'a'" },
		{ "{'weight_map':{'a':'a.safetensors','a':'a.safetensors'}}", EBADMSG,
		  "duplicate" },
		{ "{'weight_map':{}}", EBADMSG, "lists no tensors" },
		{ "{'weight_map':[]}", EBADMSG, "an object is expected" },
		{ "{'weight_map':{'a':'a.safet", EBADMSG, "ends too soon" },
		{ "{'metadata':{}}", EBADMSG, "without a weight_map" },
		{ "<html>", EBADMSG, "web page" },
	};

	(void)state;
	write_shard("m/a.safetensors", "a");
	write_text("m/lfs.safetensors", "version https://git-lfs.github.com/spec/v1\n");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_json(INDEX, cases[i].index);
		assert_refused("m", cases[i].code, cases[i].words);
	}
}

static void a_folder_needs_no_index(void **state)
{
	(void)state;
	write_json("m/config.json", "{'layers': 3}");
	write_text("m/pytorch_model.bin", "PK\3\4 and so on");
	write_text("m/._model-00001-of-00003.safetensors", "left by macOS");
	assert_int_equal(mkfifo("m/pipe", 0600), 0);
	assert_refused("m", ENOTSUP, "PyTorch");

	write_shard("m/model-00001-of-00003.safetensors", "a");
	write_shard("m/model-00002-of-00003.safetensors", "b");
	assert_refused("m", ENOENT, "model-00003-of-00003.safetensors: this shard is missing");
	write_shard("m/model-00003-of-00003.safetensors", "c");
	assert_names("m", "a b c");
	write_shard("m/model.fp16.safetensors", "a");
	assert_refused("m", ENOTSUP, "or name model.fp16.safetensors");
	assert_int_equal(unlink("m/pytorch_model.bin"), 0);
	assert_refused("m", EINVAL, "name one of the files");
}

/* Whatever else lies in the folder, the first of transformers' names that is there decides. */
static void a_folder_gives_what_transformers_loads(void **state)
{
	static const char *const others[] = {
		"consolidated.safetensors",
		"model.fp16.safetensors",
		"adapter_model.safetensors",
		"model-00001-of-00009.safetensors",
		"model.safetensors.index.fp16.json",
		"consolidated.safetensors.index.json",
		"pytorch_model.bin",
		"model.gguf",
	};
	uint64_t random = 12;

	(void)state;
	for (int round = 0; round < 64; round++) {
		unsigned int present = 1 + random_below(&random, 7);
		char folder[16];

		snprintf(folder, sizeof(folder), "m%d", round);
		assert_int_equal(mkdir(folder, 0700) || chdir(folder), 0);
		for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
			if (random_below(&random, 2))
				write_shard(others[i], others[i]);
		}
		write_shard("sub/named.safetensors", "named");
		write_shard("shard.safetensors", "indexed");
		write_json("config.json",
			   present & 1 ? "{'limit': [0, Infinity],"
					 " 'transformers_weights': 'sub/named.safetensors'}"
				       : "{'inner': {'transformers_weights': 'gone.safetensors'}}");
		if (present & 2)
			write_shard("model.safetensors", "single");
		if (present & 4)
			write_json("model.safetensors.index.json",
				   "{'weight_map': {'indexed': 'shard.safetensors'}}");
		assert_int_equal(chdir(".."), 0);
		assert_names(folder, present & 1 ? "named" : present & 2 ? "single" : "indexed");
	}
}

static void the_configuration_may_name_the_weights(void **state)
{
	(void)state;
	write_shard("m/model.safetensors", "usual");
	write_shard("m/shard.safetensors", "a");
	write_json("m/w.safetensors.index.json", "{'weight_map': {'a': 'shard.safetensors'}}");
	write_json("m/config.json", "not JSON");
	assert_names("m", "usual");
	write_json("m/config.json", "{'transformers_weights': null}");
	assert_names("m", "usual");
	write_json("m/config.json", "{'transformers_weights': 'w.safetensors.index.json'}");
	assert_names("m", "a");
	write_json("m/config.json", "{'transformers_weights': 'gone.safetensors'}");
	assert_refused("m", ENOENT, "config.json needs it");
	write_json("m/config.json", "{'transformers_weights': '../m/shard.safetensors'}");
	assert_refused("m", EBADMSG, "inside its folder");
	write_json("m/config.json", "{'transformers_weights': 'shard.safet");
	assert_refused("m", EBADMSG, "the configuration is not valid JSON");
	write_json("m/config.json", "{'configuration_files': ['config.4.0.0.json']}");
	write_json("m/config.4.0.0.json", "{'transformers_weights': 'shard.safetensors'}");
	assert_names("m", "a");
}

static void an_adapter_counts_only_with_its_model(void **state)
{
	(void)state;
	write_shard("m/adapter_model.safetensors", "lora");
	write_json("m/adapter_config.json", "{}");
	assert_names("m", "lora");
	write_text("m/pytorch_model.bin", "PK\3\4 and so on");
	assert_refused("m", ENOTSUP, "m/pytorch_model.bin: the model is a pickled");
	write_shard("m/model.safetensors", "base");
	assert_names("m", "base lora");
}

static void the_cache_is_found_through_home_and_variables(void **state)
{
	static const char *const roots[] = { "~/hub", "$HOME/hub", "${HOME}/hub", "$UNSET" };

	write_shard(SNAPSHOT "/model.safetensors", "a");
	write_shard(SNAPSHOT "/consolidated.safetensors", "b");
	write_text(REPOSITORY "/refs/main", "abc123");
	assert_int_equal(symlink("hub", "$UNSET") || setenv("HOME", *state, 1), 0);
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		setenv("HF_HUB_CACHE", roots[i], 1);
		assert_names("org/name", "a");
	}
}

static void a_folder_without_weights_says_so(void **state)
{
	(void)state;
	write_text("m/README.md", "A model.");
	assert_refused("m", ENOENT, "holds no safetensors or GGUF weights");
	write_text("m/scheduler/config.json", "{}");
	write_shard("m/unet/model.safetensors", "a");
	assert_refused("m", ENOENT, "such as unet");
}

static void the_hub_cache_is_followed_through_its_links(void **state)
{
	(void)state;
	assert_refused("org/name", ENOENT, "hf download org/name");
	write_shard(REPOSITORY "/blobs/f00d", "new");
	write_json(REPOSITORY "/blobs/cafe", "{'weight_map':{'new':'w.safetensors'}}");
	write_text(SNAPSHOT "/config.json", "{}");
	assert_int_equal(symlink("../../blobs/f00d", SNAPSHOT "/w.safetensors"), 0);
	assert_int_equal(symlink("../../blobs/cafe", SNAPSHOT "/model.safetensors.index.json"), 0);
	assert_names(REPOSITORY, "new");
	assert_names(REPOSITORY "/blobs/f00d", "new");

	write_shard(REPOSITORY "/snapshots/000old/model.safetensors", "old");
	assert_refused(REPOSITORY, EINVAL, "2 revisions");
	write_text(REPOSITORY "/refs/main", "fff");
	assert_refused(REPOSITORY, ENOENT, "revision 'fff'");
	write_text(REPOSITORY "/refs/main", "abc123\n");
	assert_names(REPOSITORY, "new");
	assert_names(SNAPSHOT, "new");
	assert_names("org/name", "new");

	assert_int_equal(unlink(REPOSITORY "/blobs/f00d"), 0);
	assert_refused(REPOSITORY, ENOENT, "dangling symbolic link to ../../blobs/f00d");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(an_index_chooses_the_shards),
		scratch_test(faults_in_an_index_are_named),
		scratch_test(a_folder_needs_no_index),
		scratch_test(a_folder_gives_what_transformers_loads),
		scratch_test(the_configuration_may_name_the_weights),
		scratch_test(an_adapter_counts_only_with_its_model),
		scratch_test(the_cache_is_found_through_home_and_variables),
		scratch_test(a_folder_without_weights_says_so),
		scratch_test(the_hub_cache_is_followed_through_its_links),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
