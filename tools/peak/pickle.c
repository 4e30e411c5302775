// SPDX-License-Identifier: MIT
/*
 * A value's low bits say what the rest is: a small number, or the index in `data` of a wide number
 * or of an object. An object starts with its kind and its count. A text's bytes follow; a
 * container's next word is the index of its items, which move when they outgrow their room.
 */
#include "tools/peak/pickle.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/peak/pickle_opcodes.h"

#define MOST_BYTES (4 * GIB)
#define MOST_NESTING 64
/* A file can refer to one string or dict again in two bytes, so reading either must be quick. */
#define MOST_TEXT_BYTES (16 * KIB)
#define MOST_KEYS 256
#define TAG_BITS 2
#define TAG_MASK 3
#define MOST_WORDS (UINT32_MAX >> TAG_BITS)
#define COUNT_BITS 28
#define MOST_ITEMS ((1U << COUNT_BITS) - 1)
#define KIND_MASK 7
#define ROOMY (1U << 31) /* its items have room up to the next power of two */
#define NOT_MEMOISED UINT32_MAX
#define WINDOW_BYTES (64 * KIB)

enum tag {
	TAG_OBJECT,
	TAG_SMALL,
	TAG_WIDE
};

enum kind {
	KIND_NOTHING,
	KIND_TEXT,
	KIND_LIST,
	KIND_DICT
};

struct machine {
	struct input *input;
	struct words *data;
	struct words stack, memo;
	size_t marks[MOST_NESTING];
	size_t depth;
	uint64_t position;  /* of the next byte */
	uint64_t opcode_at; /* for messages */
	size_t start, end;
	uint8_t window[WINDOW_BYTES];
};

/* Only the first fault is told. Whatever goes on after it reads zeroes, until the opcode ends. */
__attribute__((format(printf, 2, 3))) static void refuse(struct machine *machine,
							 const char *format, ...)
{
	char message[256];
	va_list arguments;

	if (machine->input->failed)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	notice("%s: byte %" PRIu64 ": %s", machine->input->name, machine->opcode_at, message);
	machine->input->failed = true;
}

static bool refill(struct machine *machine)
{
	machine->start = 0;
	machine->end = input_read(machine->input, machine->window, WINDOW_BYTES);
	if (!machine->end)
		refuse(machine, "the pickle is cut short; was it still being written or copied?");
	return !machine->input->failed;
}

static inline uint8_t take_byte(struct machine *machine)
{
	if (machine->start == machine->end && !refill(machine))
		return 0;
	machine->position++;
	return machine->window[machine->start++];
}

static inline uint64_t take_number(struct machine *machine, unsigned bytes)
{
	uint64_t number = 0;

	for (unsigned i = 0; i < bytes; i++)
		number |= (uint64_t)take_byte(machine) << 8 * i;
	return number;
}

/* `to` may be NULL. */
static void take_bytes(struct machine *machine, char *to, uint64_t bytes)
{
	while (bytes && (machine->start < machine->end || refill(machine))) {
		size_t piece = min_u64(bytes, machine->end - machine->start);

		if (to)
			to = mempcpy(to, machine->window + machine->start, piece);
		machine->start += piece;
		machine->position += piece;
		bytes -= piece;
	}
}

/* Returns the index of the first new word. */
static inline size_t extend(struct words *words, size_t more)
{
	words->count += more;
	if (words->count > words->capacity) {
		words->capacity = 2 * words->count;
		words->at = must(reallocarray(words->at, words->capacity, sizeof(*words->at)));
	}
	return words->count - more;
}

static inline void push(struct machine *machine, uint32_t value)
{
	size_t at = extend(&machine->stack, 1);

	machine->stack.at[at] = value;
}

static size_t floor_of(const struct machine *machine)
{
	return machine->depth ? machine->marks[machine->depth - 1] : 0;
}

static bool has_values(struct machine *machine, size_t count)
{
	if (machine->stack.count >= floor_of(machine) + count)
		return true;
	refuse(machine, "the pickle is damaged: this opcode lacks the values that it works on");
	return false;
}

static uint32_t top(struct machine *machine)
{
	return has_values(machine, 1) ? machine->stack.at[machine->stack.count - 1] : 0;
}

static void open_mark(struct machine *machine)
{
	if (machine->depth == MOST_NESTING)
		refuse(machine, "nested deeper than the limit of %d", MOST_NESTING);
	else
		machine->marks[machine->depth++] = machine->stack.count;
}

/* Returns the count of values above it. */
static size_t close_mark(struct machine *machine)
{
	if (machine->depth)
		return machine->stack.count - machine->marks[--machine->depth];
	refuse(machine, "the pickle is damaged: this opcode has no MARK before it");
	return 0;
}

static void push_integer(struct machine *machine, uint64_t number)
{
	size_t at;

	if (number <= MOST_WORDS) {
		push(machine, number << TAG_BITS | TAG_SMALL);
		return;
	}
	at = extend(machine->data, 2);
	memcpy(&machine->data->at[at], &number, sizeof(number));
	push(machine, at << TAG_BITS | TAG_WIDE);
}

/* From 2^63 up, a ninth byte of zero keeps the number positive. */
static void push_long(struct machine *machine, uint64_t bytes)
{
	uint64_t number = take_number(machine, min_u64(bytes, sizeof(number)));

	if (bytes > sizeof(number) + 1 || (bytes > sizeof(number) && take_byte(machine)))
		refuse(machine, "an integer of %" PRIu64 " bytes does not fit 64 bits", bytes);
	else if (bytes && bytes < sizeof(number) && number >> (8 * bytes - 1))
		number |= UINT64_MAX << 8 * bytes;
	push_integer(machine, number);
}

static void push_unread(struct machine *machine, uint64_t bytes)
{
	take_bytes(machine, NULL, bytes);
	push(machine, PICKLE_NOTHING);
}

static void push_text(struct machine *machine, uint64_t bytes)
{
	size_t at, words = bytes / sizeof(uint32_t) + 2;

	if (bytes > MOST_TEXT_BYTES) {
		push_unread(machine, bytes);
		return;
	}
	at = extend(machine->data, words);
	machine->data->at[at] = KIND_TEXT << COUNT_BITS | bytes;
	machine->data->at[at + words - 1] = 0;
	take_bytes(machine, (char *)&machine->data->at[at + 1], bytes);
	push(machine, at << TAG_BITS);
}

static const uint32_t *object_of(const struct words *data, uint32_t value, enum kind kind)
{
	const uint32_t *object;

	if ((value & TAG_MASK) != TAG_OBJECT)
		return NULL;
	object = &data->at[value >> TAG_BITS];
	return (*object >> COUNT_BITS & KIND_MASK) == kind ? object : NULL;
}

static size_t room_for(size_t count)
{
	return count < 2 ? count : (size_t)1 << (64 - __builtin_clzll(count - 1));
}

/* Moves the stack's top `more` values into the container, which is known to be one. */
static void fill(struct machine *machine, uint32_t container, size_t more)
{
	struct words *data = machine->data;
	size_t at = container >> TAG_BITS, items = data->at[at + 1];
	size_t count = data->at[at] & MOST_ITEMS;

	if (count + more > MOST_ITEMS) {
		refuse(machine, "more than the limit of %u items in one list", MOST_ITEMS);
		return;
	}
	if (count + more > (data->at[at] & ROOMY ? room_for(count) : count)) {
		size_t moved = extend(data, count ? room_for(count + more) : more);

		memcpy(&data->at[moved], &data->at[items], count * sizeof(*data->at));
		data->at[at] |= count ? ROOMY : 0;
		data->at[at + 1] = items = moved;
	}
	machine->stack.count -= more;
	memcpy(&data->at[items + count], &machine->stack.at[machine->stack.count],
	       more * sizeof(*data->at));
	data->at[at] += more;
}

static bool has_items(struct machine *machine, enum kind kind, size_t count, size_t below)
{
	if (kind == KIND_DICT && count % 2)
		refuse(machine, "the pickle is damaged: a key has no value");
	return has_values(machine, count + below) && !machine->input->failed;
}

static void push_container(struct machine *machine, enum kind kind, size_t count)
{
	size_t at;

	if (!has_items(machine, kind, count, 0))
		return;
	at = extend(machine->data, 2);
	machine->data->at[at] = kind << COUNT_BITS;
	machine->data->at[at + 1] = 0;
	if (count)
		fill(machine, at << TAG_BITS, count);
	push(machine, at << TAG_BITS);
}

static void add_items(struct machine *machine, enum kind kind, size_t count)
{
	uint32_t container;

	if (!has_items(machine, kind, count, 1))
		return;
	container = machine->stack.at[machine->stack.count - count - 1];
	if (object_of(machine->data, container, kind))
		fill(machine, container, count);
	else
		refuse(machine, "the pickle is damaged: items are added to what is not a %s",
		       kind == KIND_DICT ? "dict" : "list");
}

/* Writers number the memo in order, so an index far ahead could only waste memory. */
static void memoise(struct machine *machine, uint64_t index)
{
	struct words *memo = &machine->memo;

	if (index > machine->position) {
		refuse(machine, "the pickle is damaged: memo entry %" PRIu64 " is out of order",
		       index);
		return;
	}
	while (memo->count <= index) {
		size_t at = extend(memo, 1);

		memo->at[at] = NOT_MEMOISED;
	}
	memo->at[index] = top(machine);
}

static void recall(struct machine *machine, uint64_t index)
{
	if (index < machine->memo.count && machine->memo.at[index] != NOT_MEMOISED)
		push(machine, machine->memo.at[index]);
	else
		refuse(machine, "the pickle is damaged: there is no memo entry %" PRIu64, index);
}

static void check_protocol(struct machine *machine, uint64_t protocol)
{
	if (protocol < 2 || protocol > 5)
		refuse(machine, "pickle protocol %" PRIu64 " is not one of 2 to 5", protocol);
}

static void step(struct machine *machine, uint8_t byte)
{
	const struct opcode *opcode = &opcodes[byte];
	uint64_t operand = opcode->operand_bytes ? take_number(machine, opcode->operand_bytes)
						 : opcode->implied;

	if (opcode->takes_mark)
		operand = close_mark(machine);
	switch (opcode->effect) {
	case DO_RECALL:
		return recall(machine, operand);
	case DO_MEMOISE:
		return memoise(machine, opcode->operand_bytes ? operand : machine->memo.count);
	case DO_MARK:
		return open_mark(machine);
	case DO_UNSIGNED:
		return push_integer(machine, operand);
	case DO_SIGNED:
		return push_integer(machine, (int32_t)operand);
	case DO_LONG:
		return push_long(machine, operand);
	case DO_TEXT:
		return push_text(machine, operand);
	case DO_UNREAD:
		return push_unread(machine, operand);
	case DO_LIST:
		return push_container(machine, KIND_LIST, operand);
	case DO_DICT:
		return push_container(machine, KIND_DICT, operand);
	case DO_APPEND:
		return add_items(machine, KIND_LIST, operand);
	case DO_SET:
		return add_items(machine, KIND_DICT, operand);
	case DO_POP:
		machine->stack.count -= has_values(machine, operand) ? operand : 0;
		return;
	case DO_DUPLICATE:
		return push(machine, top(machine));
	case DO_PROTOCOL:
		return check_protocol(machine, operand);
	case DO_NOTHING:
		return;
	case DO_CODE:
		return refuse(machine,
			      "opcode %s would run Python code, and only plain data is read; "
			      "save a snapshot with torch.cuda.memory._dump_snapshot()",
			      opcode->name);
	default:
		return refuse(machine, "unknown pickle opcode 0x%02x", byte);
	}
}

bool pickle_recognised(const struct input *input)
{
	size_t bytes;

	return (uint8_t)*input_peek(input, &bytes) == OPCODE_PROTO && bytes > 1;
}

int pickle_read(struct input *input, struct pickle *pickle)
{
	struct machine *machine = must(calloc(1, sizeof(*machine)));

	*pickle = (struct pickle){ 0 };
	machine->input = input;
	machine->data = &pickle->data;
	extend(&pickle->data, 1);
	pickle->data.at[PICKLE_NOTHING] = KIND_NOTHING;
	input_limit(input, MOST_BYTES, "a pickle");
	while (!input->failed) {
		uint8_t byte;

		machine->opcode_at = machine->position;
		byte = take_byte(machine);
		if (byte == OPCODE_STOP) {
			pickle->root = top(machine);
			break;
		}
		step(machine, byte);
		if (pickle->data.count + machine->stack.count + machine->memo.count > MOST_WORDS)
			refuse(machine, "its data takes more than the limit of 4 GiB");
	}
	free(machine->stack.at);
	free(machine->memo.at);
	free(machine);
	return input->failed ? EXIT_FAILURE : 0;
}

void pickle_free(struct pickle *pickle)
{
	free(pickle->data.at);
}

const uint32_t *pickle_items(const struct pickle *pickle, uint32_t value, size_t *count)
{
	const uint32_t *list = object_of(&pickle->data, value, KIND_LIST);

	*count = list ? *list & MOST_ITEMS : 0;
	return list ? &pickle->data.at[list[1]] : NULL;
}

/* From the end, as the last of equal keys holds. */
uint32_t pickle_get(const struct pickle *pickle, uint32_t dict, const char *key)
{
	const uint32_t *object = object_of(&pickle->data, dict, KIND_DICT);
	size_t length = strlen(key), items = object ? *object & MOST_ITEMS : 0;

	for (size_t i = items / 2 > MOST_KEYS ? 0 : items; i; i -= 2) {
		const uint32_t *pair = &pickle->data.at[object[1] + i - 2];
		const uint32_t *text = object_of(&pickle->data, pair[0], KIND_TEXT);

		if (text && (*text & MOST_ITEMS) == length && !memcmp(text + 1, key, length))
			return pair[1];
	}
	return PICKLE_NOTHING;
}

const char *pickle_text(const struct pickle *pickle, uint32_t value)
{
	const uint32_t *text = object_of(&pickle->data, value, KIND_TEXT);

	return text ? (const char *)(text + 1) : NULL;
}

bool pickle_integer(const struct pickle *pickle, uint32_t value, uint64_t *number)
{
	if ((value & TAG_MASK) == TAG_SMALL)
		*number = value >> TAG_BITS;
	else if ((value & TAG_MASK) == TAG_WIDE)
		memcpy(number, &pickle->data.at[value >> TAG_BITS], sizeof(*number));
	return (value & TAG_MASK) != TAG_OBJECT;
}
