// SPDX-License-Identifier: MIT
#include "tools/plan/graph_file.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/json.h"

#define MOST_BYTES (256 * MIB)
/* jansson takes about 100 bytes for each, however short it is in the file. */
#define MOST_JSON_VALUES 16000000
/* The report pads every row to the longest. */
#define MOST_NAME_BYTES 4096
/* Above this a JSON real may have lost digits. */
#define LARGEST_EXACT_REAL 0x1p53
#define MOST_WARNINGS 8

struct reader {
	const char *file;
	const char *half; /* "backward: " or "" */
	char place[48];	  /* "node 3: " or "" */
	json_t *ignored;  /* the fields that have had their warning */
	struct vramp_graph *graph;
};

#define refuse(reader, ...) (complain(reader, __VA_ARGS__), EXIT_FAILURE)

__attribute__((format(printf, 2, 3))) static void complain(const struct reader *reader,
							   const char *format, ...)
{
	char message[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	notice("%s: %s%s%s", reader->file, reader->half, reader->place, message);
}

/* The library's messages say where. */
static int check(struct reader *reader, int ret)
{
	reader->place[0] = '\0';
	return ret ? refuse(reader, "%s", vramp_error_message()) : 0;
}

/* Exporters write null for what they leave out. */
static json_t *field(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

static bool is_among(const char *name, const char *const *names)
{
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

/* Other fields are the exporter's business, but one may be a slip of the pen. */
static void warn_of_others(struct reader *reader, json_t *object, const char *const *known)
{
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value) {
		if (is_among(name, known) || json_object_get(reader->ignored, name) ||
		    json_object_size(reader->ignored) > MOST_WARNINGS)
			continue;
		json_object_set_new(reader->ignored, name, json_true());
		complain(reader, "ignoring the unknown field \"%s\"%s", name,
			 json_object_size(reader->ignored) > MOST_WARNINGS ? ", and any others"
									   : "");
	}
}

/* Were its inputs there under another name, the plan would reuse their bytes too soon. */
static int check_reads_nothing(struct reader *reader, json_t *node, const char *const *known)
{
	const char *name;
	json_t *value;

	json_object_foreach(node, name, value) {
		if (!is_among(name, known))
			return refuse(reader,
				      "it has no \"inputs\", and the unknown field \"%s\": list "
				      "what it reads in \"inputs\", or write \"inputs\": []",
				      name);
	}
	return 0;
}

static bool is_whole(const json_t *number, int64_t *value)
{
	double real = json_real_value(number);

	if (json_is_integer(number))
		*value = json_integer_value(number);
	else if (json_is_real(number) && real == floor(real) && fabs(real) <= LARGEST_EXACT_REAL)
		*value = (int64_t)real;
	else
		return false;
	return true;
}

static bool is_u32(const json_t *number, uint32_t *value)
{
	int64_t whole;

	if (!is_whole(number, &whole) || whole < 0 || whole >= UINT32_MAX)
		return false;
	*value = whole;
	return true;
}

/* A list that is left out is empty. */
static int read_list(struct reader *reader, const json_t *object, const char *name, json_t **list)
{
	*list = field(object, name);
	return !*list || json_is_array(*list) ? 0 : refuse(reader, "\"%s\" must be a list", name);
}

static void *items_for(const json_t *list, size_t item_size)
{
	return must(calloc(json_array_size(list) + 1, item_size));
}

static int read_page(struct reader *reader, const json_t *page, struct vramp_value *value)
{
	const char *name = json_is_true(page) ? value->name : json_string_value(page);

	if (!page || json_is_false(page))
		return 0;
	if (!name)
		return refuse(reader, "the \"page\" of '%s' must be true, false or a name",
			      value->name);
	value->flags |= VRAMP_VALUE_PAGE;
	value->page = vramp_key_from(name, strlen(name));
	return 0;
}

static int read_value(struct reader *reader, json_t *object, bool sized, struct vramp_value *value)
{
	static const char *const known[] = { "name",   "bytes", "page", "alignment",
					     "colour", "color", NULL };
	const json_t *colour = field(object, "colour") ?: field(object, "color");
	const json_t *bytes = field(object, "bytes"), *alignment = field(object, "alignment");
	int64_t multiple = 1;

	value->name = json_string_value(field(object, "name"));
	if (!value->name || !*value->name)
		return refuse(reader,
			      "a value has no name: write {\"name\": \"x\", \"bytes\": 400}");
	if (strlen(value->name) > MOST_NAME_BYTES)
		return refuse(reader, "the name '%.64s...' is longer than the limit of %d bytes",
			      value->name, MOST_NAME_BYTES);
	warn_of_others(reader, object, known);
	if (!bytes && sized)
		return refuse(reader, "'%s' has no \"bytes\"", value->name);
	if (bytes && !is_whole(bytes, &value->bytes))
		return refuse(reader,
			      "the \"bytes\" of '%s' must be a whole number in plain digits",
			      value->name);
	if (alignment && (!is_whole(alignment, &multiple) || multiple < 1))
		return refuse(reader, "the \"alignment\" of '%s' must be a power of two",
			      value->name);
	if (colour && !is_u32(colour, &value->colour))
		return refuse(reader, "the \"colour\" of '%s' must be a number from 0 to 2^32 - 2",
			      value->name);
	if (field(object, "colour") && field(object, "color"))
		return refuse(reader, "'%s' has both \"colour\" and \"color\"", value->name);
	value->alignment = multiple;
	return read_page(reader, field(object, "page"), value);
}

/* Each of these sets an array that the caller frees, even after a failure. */

static int read_names(struct reader *reader, const json_t *object, const char *name,
		      const char ***names, size_t *count)
{
	json_t *list;
	int status = read_list(reader, object, name, &list);

	*names = items_for(list, sizeof(**names));
	*count = json_array_size(list);
	for (size_t i = 0; !status && i < *count; i++) {
		(*names)[i] = json_string_value(json_array_get(list, i));
		if (!(*names)[i])
			return refuse(reader,
				      "\"%s\" must list names, and item %zu is not a string", name,
				      i + 1);
	}
	return status;
}

static int read_outputs(struct reader *reader, const json_t *object, struct vramp_node *node)
{
	bool sized = strcmp(node->op, "list_pack") != 0 && strcmp(node->op, "list_unpack") != 0;
	json_t *list;
	int status = read_list(reader, object, "outputs", &list);
	struct vramp_value *values = items_for(list, sizeof(*values));

	node->outputs = values;
	node->output_count = json_array_size(list);
	for (size_t i = 0; !status && i < node->output_count; i++)
		status = read_value(reader, json_array_get(list, i), sized, &values[i]);
	return status;
}

static int read_aliases(struct reader *reader, const json_t *object, struct vramp_node *node)
{
	json_t *list;
	int status = read_list(reader, object, "aliases", &list);
	struct vramp_alias *aliases = items_for(list, sizeof(*aliases));

	node->flags = list ? VRAMP_NODE_ALIASES_KNOWN : 0;
	node->aliases = aliases;
	node->alias_count = json_array_size(list);
	for (size_t i = 0; i < node->alias_count; i++) {
		const json_t *pair = json_array_get(list, i);

		if (json_array_size(pair) != 2 ||
		    !is_u32(json_array_get(pair, 0), &aliases[i].output) ||
		    !is_u32(json_array_get(pair, 1), &aliases[i].input))
			return refuse(reader, "\"aliases\" must list [output, input] pairs of "
					      "positions from 0, such as [[0, 0]]");
	}
	return status;
}

static int read_shape_only(struct reader *reader, const json_t *object, struct vramp_node *node)
{
	json_t *list;
	int status = read_list(reader, object, "shape_only", &list);
	uint32_t *positions = items_for(list, sizeof(*positions));

	node->shape_only = positions;
	node->shape_only_count = json_array_size(list);
	for (size_t i = 0; i < node->shape_only_count; i++) {
		if (!is_u32(json_array_get(list, i), &positions[i]))
			return refuse(reader, "\"shape_only\" must list inputs' positions from 0");
	}
	return status;
}

static int read_node(struct reader *reader, json_t *object)
{
	static const char *const known[] = { "op",	"inputs",     "outputs",
					     "aliases", "shape_only", NULL };
	struct vramp_node node = {
		.size = sizeof(node),
		.op = json_string_value(field(object, "op")),
		.value_size = sizeof(struct vramp_value),
	};
	const char **inputs;
	size_t count;
	int status;

	if (!node.op)
		return refuse(reader, "it must be an object that names its operator in \"op\"");
	if (!field(object, "inputs") && check_reads_nothing(reader, object, known))
		return EXIT_FAILURE;
	warn_of_others(reader, object, known);
	status = read_names(reader, object, "inputs", &inputs, &count);
	node.inputs = inputs;
	node.input_count = count;
	if (!status)
		status = read_outputs(reader, object, &node);
	if (!status)
		status = read_aliases(reader, object, &node);
	if (!status)
		status = read_shape_only(reader, object, &node);
	if (!status)
		status = check(reader, vramp_graph_add_node(reader->graph, &node));
	free(inputs);
	free((void *)node.outputs);
	free((void *)node.aliases);
	free((void *)node.shape_only);
	return status;
}

static int read_input(struct reader *reader, json_t *object)
{
	struct vramp_value value = { 0 };
	int status = read_value(reader, object, true, &value);

	if (status)
		return status;
	return check(reader, vramp_graph_add_inputs(reader->graph, &value, 1, sizeof(value)));
}

static int read_each(struct reader *reader, const json_t *object, const char *name,
		     int (*read_item)(struct reader *reader, json_t *item))
{
	json_t *list;
	int status = read_list(reader, object, name, &list);

	for (size_t i = 0; !status && i < json_array_size(list); i++) {
		/* The list's name, in the singular. */
		snprintf(reader->place, sizeof(reader->place), "%.*s %zu: ", (int)strlen(name) - 1,
			 name, i + 1);
		status = read_item(reader, json_array_get(list, i));
	}
	return status;
}

static int read_graph(struct reader *reader, json_t *object, const char *const *known,
		      struct vramp_graph **graph)
{
	const char **outputs;
	size_t count;
	int status;

	/* Without its outputs, a plan would reuse their bytes. */
	if (!field(object, "nodes") || !field(object, "outputs"))
		return refuse(reader,
			      "no \"%s\": a graph is an object with the lists \"inputs\", "
			      "\"nodes\" and \"outputs\"",
			      field(object, "nodes") ? "outputs" : "nodes");
	warn_of_others(reader, object, known);
	status = read_names(reader, object, "outputs", &outputs, &count);
	if (!status)
		status = check(reader, vramp_graph_create(graph));
	reader->graph = *graph;
	if (!status)
		status = read_each(reader, object, "inputs", read_input);
	if (!status)
		status = read_each(reader, object, "nodes", read_node);
	if (!status)
		status = check(reader, vramp_graph_finish(*graph, outputs, count));
	free(outputs);
	return status;
}

static int read_root(struct reader *reader, json_t *root, struct graph_file *file)
{
	static const char *const known[] = {
		"inputs", "nodes", "outputs", "backward", "keep", NULL
	};
	static const char *const known_in_backward[] = { "inputs", "nodes", "outputs", NULL };
	int status = read_graph(reader, root, known, &file->forward);

	if (!status)
		status = read_names(reader, root, "keep", &file->keep, &file->keep_count);
	file->kept = json_incref(field(root, "keep"));
	if (status || !field(root, "backward"))
		return status;
	reader->half = "backward: ";
	return read_graph(reader, field(root, "backward"), known_in_backward, &file->backward);
}

bool graph_file_recognised(const struct input *input)
{
	size_t bytes;
	const char *text = input_peek(input, &bytes);

	/* A graph inside something else is best refused as JSON. */
	return input_first_character(input) == '{' || strstr(text, "\"nodes\":");
}

/* Each value but the outermost follows one of these. Those inside names count too. */
static size_t count_values(const char *text, size_t bytes)
{
	size_t count = 0;

	for (size_t i = 0; i < bytes; i++)
		count += (text[i] == ',') | (text[i] == '[') | (text[i] == '{');
	return count;
}

/* NULL on a failure. */
static json_t *parse(struct input *input, const char *text, size_t bytes)
{
	json_error_t error;
	json_t *root;

	if (count_values(text, bytes) > MOST_JSON_VALUES) {
		notice("%s is over the limit of %d JSON values for a graph", input->name,
		       MOST_JSON_VALUES);
		return NULL;
	}
	root = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &error);
	if (!root)
		input_complain(input, error.line, "%s: %s",
			       json_error_code(&error) == json_error_numeric_overflow
				       ? "a number overflows"
				       : "not valid JSON",
			       json_fault(&error));
	return root;
}

int graph_file_read(struct input *input, struct graph_file *file)
{
	struct reader reader = { .file = input->name, .half = "" };
	json_t *root;
	size_t bytes;
	char *text;
	int status;

	*file = (struct graph_file){ 0 };
	if (input_limit(input, MOST_BYTES, "a graph"))
		return EXIT_FAILURE;
	text = input_read_rest(input, &bytes);
	root = text ? parse(input, text, bytes) : NULL;
	free(text);
	if (!root)
		return EXIT_FAILURE;
	reader.ignored = json_object();
	status = read_root(&reader, root, file);
	json_decref(reader.ignored);
	json_decref(root);
	return status;
}

void graph_file_close(struct graph_file *file)
{
	vramp_graph_close(file->forward);
	vramp_graph_close(file->backward);
	free(file->keep);
	json_decref(file->kept);
}
