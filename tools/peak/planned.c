// SPDX-License-Identifier: MIT
/* What `vramp plan` reads and writes. A table's offsets are kept, and the rest is planned. */
#include "tools/peak/dump.h"
#include "tools/plan/buffer_file.h"
#include "tools/plan/graph_file.h"

static int read_graph(struct dump *dump, struct input *input)
{
	struct graph_file file;
	int status = graph_file_read(input, &file);
	struct vramp_plan_options options = {
		.size = sizeof(options),
		.budget = dump->options->has_budget ? dump->options->budget ?: VRAMP_NO_BUDGET : 0,
		.keep = file.keep,
		.keep_count = file.keep_count,
	};

	if (!status && vramp_plan_create(file.forward, file.backward, &options, &dump->plan))
		status = heap_failure(dump);
	if (!status)
		dump->heap = vramp_plan_heap(dump->plan);
	dump->space = dump->colour = dump->options->space;
	graph_file_close(&file);
	return status;
}

static int read_table(struct dump *dump, struct input *input)
{
	struct vramp_packing *packing = NULL;
	struct buffer_list list = { 0 };
	size_t size = sizeof(*list.buffers);
	int status = buffer_file_read(input, &list);

	if (!status &&
	    (vramp_pack(list.buffers, list.count, size, NULL, &packing) ||
	     vramp_heap_add_packing(dump->built, list.buffers, list.count, size, packing)))
		status = heap_failure(dump);
	dump->space = dump->colour = dump->options->space;
	vramp_packing_close(packing);
	buffer_list_free(&list);
	return status;
}

const struct dump_format graph_dump = {
	.name = "graph",
	.title = "graph, as planned",
	.space_word = "colour",
	.taken_word = "allocated",
	.clock = CLOCK_STEPS,
	.text = true,
	.recognise = graph_file_recognised,
	.read = read_graph,
};

const struct dump_format table_dump = {
	.name = "table",
	.title = "table of buffers",
	.space_word = "colour",
	.taken_word = "allocated",
	.clock = CLOCK_STEPS,
	.text = true,
	.read = read_table,
};
