// SPDX-License-Identifier: MIT
#include "tools/peak/frames.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

#define MOST_FRAMES_SEARCHED 4096
#define MOST_FRAMES_SHOWN 24
/* Events may share a stack. One of more frames than this is searched only once. */
#define FEW_FRAMES 64
#define AUTOGRAD "torch::autograd::"

/* The innermost frame of the highest rank names the buffer. */
enum rank {
	RANK_NATIVE,
	RANK_ENGINE,
	RANK_NODE, /* backward runs on threads that have no Python frames */
	RANK_PYTORCH,
	RANK_LIBRARY,
	RANK_USER,
};

struct frame {
	const char *file, *function;
	uint64_t line;
};

static const char *const library_paths[] = {
	"site-packages/", "dist-packages/", "site-packages\\",
	"/lib/python3",	  "<frozen ",	    "/torchinductor_"
};

static const char *text_at(const struct pickle *pickle, uint32_t dict, const char *key)
{
	return pickle_text(pickle, pickle_get(pickle, dict, key)) ?: "";
}

static struct frame frame_of(const struct pickle *pickle, uint32_t dict)
{
	struct frame frame = { text_at(pickle, dict, "filename"), text_at(pickle, dict, "name"),
			       0 };

	pickle_integer(pickle, pickle_get(pickle, dict, "line"), &frame.line);
	return frame;
}

/* "<stdin>" and notebooks' cells have no suffix. */
static bool is_python(const char *file)
{
	const char *suffix = strrchr(file, '.');

	return *file == '<' || (suffix && (!strcmp(suffix, ".py") || !strcmp(suffix, ".ipynb")));
}

static enum rank rank_of_native(const char *function)
{
	if (strncmp(function, AUTOGRAD, strlen(AUTOGRAD)) != 0)
		return RANK_NATIVE;
	if (strstr(function, "::apply("))
		return RANK_NODE;
	return strstr(function, "::Engine::") ? RANK_ENGINE : RANK_NATIVE;
}

/* "torch::autograd::generated::MulBackward0::apply(...)" is "MulBackward0". */
static uint32_t site_of_node(struct dump *dump, const char *function)
{
	const char *end = strstr(function, "::apply("), *start = end;

	while (start > function && start[-1] != ':')
		start--;
	return dump_site(dump, "backward: %.*s", (int)min_u64(end - start, 200), start);
}

static enum rank rank_of(const struct pickle *pickle, uint32_t frame, const char *own)
{
	const char *file = text_at(pickle, frame, "filename");

	if (!is_python(file))
		return rank_of_native(text_at(pickle, frame, "name"));
	if (own && strstr(file, own))
		return RANK_USER;
	if (strstr(file, "-packages/torch/") || strstr(file, "pytorch/torch/"))
		return RANK_PYTORCH;
	for (size_t i = 0; i < ARRAY_SIZE(library_paths); i++) {
		if (strstr(file, library_paths[i]))
			return RANK_LIBRARY;
	}
	return RANK_USER;
}

static char *python_stack(const struct pickle *pickle, const uint32_t *frames, size_t count)
{
	size_t bytes, shown = 0;
	char *text;
	FILE *stream = must(open_memstream(&text, &bytes));

	for (size_t i = 0; i < count && shown < MOST_FRAMES_SHOWN; i++) {
		struct frame frame = frame_of(pickle, frames[i]);

		if (is_python(frame.file))
			fprintf(stream, "%s%.400s:%" PRIu64 " %.200s", shown++ ? "\n" : "",
				frame.file, frame.line, frame.function);
	}
	fclose(stream);
	return must(text);
}

static uint32_t find_site(struct dump *dump, const struct pickle *pickle, const uint32_t *frames,
			  size_t count)
{
	enum rank best = RANK_NATIVE;
	uint32_t chosen = PICKLE_NOTHING, site;
	struct frame frame;

	count = min_u64(count, MOST_FRAMES_SEARCHED);
	for (size_t i = 0; i < count && best != RANK_USER; i++) {
		enum rank rank = rank_of(pickle, frames[i], dump->options->own);

		if (rank > best) {
			best = rank;
			chosen = frames[i];
		}
	}
	if (best == RANK_NATIVE)
		return dump_site(dump, "(no Python frame)");
	frame = frame_of(pickle, chosen);
	if (best == RANK_ENGINE)
		return dump_site(dump, "backward: summing gradients");
	if (best == RANK_NODE)
		return site_of_node(dump, frame.function);
	site = dump_site(dump, "%.400s:%" PRIu64 " %.200s", frame.file, frame.line, frame.function);
	if (!dump->sites.at[site].stack)
		dump->sites.at[site].stack = python_stack(pickle, frames, count);
	return site;
}

uint32_t site_of_frames(struct dump *dump, const struct pickle *pickle, uint32_t dict,
			const char *unknown)
{
	uint32_t list = pickle_get(pickle, dict, "frames"), stack;
	size_t count;
	const uint32_t *frames = pickle_items(pickle, list, &count);
	uint64_t *known;

	if (count <= FEW_FRAMES)
		return count ? find_site(dump, pickle, frames, count)
			     : dump_site(dump, "%s", unknown);
	stack = number_of(&dump->stacks, (struct vramp_key){ .low = list });
	known = &dump->stacks.keys[stack].bytes;
	if (!*known)
		*known = find_site(dump, pickle, frames, count) + 1;
	return *known - 1;
}
