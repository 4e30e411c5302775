// SPDX-License-Identifier: MIT
#include "tools/peak/hlo_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

#define MOST_FRAMES 64
#define MOST_INDEXES 16
#define MOST_PATH_BYTES 4096

static int compare_ids(const void *a, const void *b)
{
	const Hlo__Instruction *const *x = a, *const *y = b;

	return compare_u64((*x)->id, (*y)->id);
}

void hlo_names_open(struct hlo_names *names, const Hlo__Module *module)
{
	*names = (struct hlo_names){ .frames = module ? module->frames : NULL };
	for (size_t i = 0; module && i < module->n_computations; i++) {
		for (size_t j = 0; j < module->computations[i]->n_instructions; j++)
			*list_add(names->instructions) = module->computations[i]->instructions[j];
	}
	if (names->instructions.count)
		qsort(names->instructions.at, names->instructions.count,
		      sizeof(*names->instructions.at), compare_ids);
}

void hlo_names_close(struct hlo_names *names)
{
	free(names->instructions.at);
}

/* An old file names the instruction, and its id of 0 means nothing. */
static const Hlo__Instruction *instruction_of(const struct hlo_names *names,
					      const Hlo__Definition *definition)
{
	Hlo__Instruction wanted = { .id = definition ? definition->instruction_id : 0 };
	const Hlo__Instruction *key = &wanted, **found;

	if (!definition || !names->instructions.count ||
	    (!wanted.id && *definition->instruction_name))
		return NULL;
	found = bsearch(&key, names->instructions.at, names->instructions.count, sizeof(key),
			compare_ids);
	return found ? *found : NULL;
}

char *hlo_buffer_name(const struct hlo_names *names, const Hlo__Buffer *buffer)
{
	const Hlo__Definition *definition = buffer->definition;
	const Hlo__Instruction *instruction = instruction_of(names, definition);
	size_t bytes, indexes = definition ? min_u64(definition->n_shape_index, MOST_INDEXES) : 0;
	char *text;
	FILE *stream = must(open_memstream(&text, &bytes));

	if (instruction)
		fprintf(stream, "%.400s", instruction->name);
	else if (definition && *definition->instruction_name)
		fprintf(stream, "%.400s", definition->instruction_name);
	else
		fprintf(stream, "buffer %" PRId64, buffer->id);
	for (size_t i = 0; i < indexes; i++)
		fprintf(stream, "%c%" PRId64 "%s", i ? ',' : '{', definition->shape_index[i],
			i + 1 == indexes ? "}" : "");
	fclose(stream);
	return must(text);
}

static bool is_index(int32_t index, size_t count)
{
	return index > 0 && (size_t)index <= count;
}

static bool is_users(const char *file, const char *own)
{
	size_t bytes = strnlen(file, MOST_PATH_BYTES);

	return (own && memmem(file, bytes, own, strlen(own))) ||
	       !memmem(file, bytes, "-packages/", strlen("-packages/"));
}

/* The innermost line of the user's, or else the innermost. NULL if the file tells of none. */
static const Hlo__Line *line_of(const Hlo__Frames *frames, int32_t frame, const char *own)
{
	const Hlo__Line *innermost = NULL;

	for (int i = 0; frames && i < MOST_FRAMES && is_index(frame, frames->n_frames); i++) {
		int32_t index = frames->frames[frame - 1]->line;
		const Hlo__Line *line =
			is_index(index, frames->n_lines) ? frames->lines[index - 1] : NULL;

		if (!line || !is_index(line->file, frames->n_files) ||
		    !is_index(line->function, frames->n_functions))
			break;
		if (is_users(frames->files[line->file - 1], own))
			return line;
		innermost = innermost ?: line;
		frame = frames->frames[frame - 1]->parent;
	}
	return innermost;
}

uint32_t hlo_buffer_site(const struct hlo_names *names, const Hlo__Buffer *buffer,
			 struct dump *dump)
{
	const Hlo__Instruction *instruction = instruction_of(names, buffer->definition);
	const Hlo__Metadata *metadata = instruction ? instruction->metadata : NULL;
	const Hlo__Line *line =
		metadata ? line_of(names->frames, metadata->frame, dump->options->own) : NULL;

	if (line)
		return dump_site(dump, "%.400s:%d %.200s", names->frames->files[line->file - 1],
				 line->number, names->frames->functions[line->function - 1]);
	if (metadata && *metadata->source_file)
		return dump_site(dump, "%.400s:%d", metadata->source_file, metadata->source_line);
	if (metadata && *metadata->op_name)
		return dump_site(dump, "%.400s", metadata->op_name);
	if (instruction && *instruction->opcode)
		return dump_site(dump, "(XLA's own %.100s)", instruction->opcode);
	return dump_site(dump, "(temporary)");
}
