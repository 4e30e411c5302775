// SPDX-License-Identifier: MIT
/* Mooncake's JSON Lines: each object's `hash_ids` are the blocks of a prompt, a prefix chain. */
#include <math.h>
#include <string.h>

#include "tools/json.h"
#include "tools/replay/format.h"

static bool recognise(struct reader *reader)
{
	size_t bytes;
	const char *text = input_peek(&reader->input, &bytes);

	return input_first_character(&reader->input) == '{' || strstr(text, "\"hash_ids\":");
}

/* Data frames write 7 as 7.0. From 2^53 up, digits may have been lost. */
static bool is_exact_real(const json_t *id)
{
	double value = json_real_value(id);

	return json_is_real(id) && fabs(value) < 0x1p53 && value == trunc(value);
}

static int read_chain(struct reader *reader, const json_t *ids)
{
	struct input *input = &reader->input;
	int status = 0;

	if (!json_is_array(ids))
		return line_failure(input, input->line, "not an object with an array \"hash_ids\"");
	for (size_t i = 0; !status && i < json_array_size(ids); i++) {
		const json_t *id = json_array_get(ids, i);
		struct vramp_key key = { .low = json_integer_value(id) };

		if (json_is_string(id))
			key = vramp_key_from(json_string_value(id), json_string_length(id));
		else if (is_exact_real(id))
			key.low = (int64_t)json_real_value(id);
		else if (!json_is_integer(id))
			return line_failure(input, input->line,
					    "hash_ids[%zu] is neither an integer nor a string", i);
		status = reader_request(reader, key, 0, i > 0);
	}
	return status;
}

static int read_lines(struct reader *reader)
{
	struct input *input = &reader->input;
	const char *line;
	size_t length;
	int status = 0;

	while (!status && (line = input_line(input, &length))) {
		char first = line[strspn(line, " \t")];
		json_error_t error;
		json_t *object;

		if (!first || first == '#')
			continue;
		object = json_loadb(line, length, JSON_REJECT_DUPLICATES, &error);
		if (!object)
			return line_failure(input, input->line, "%s: %s", json_fault(&error),
					    json_error_code(&error) == json_error_numeric_overflow
						    ? "put ids of 2^63 or more in quotes"
						    : "each line must be one JSON object");
		status = read_chain(reader, json_object_get(object, "hash_ids"));
		json_decref(object);
	}
	return status;
}

const struct format mooncake_format = {
	.name = "mooncake",
	.recognise = recognise,
	.read = read_lines,
};
