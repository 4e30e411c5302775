// SPDX-License-Identifier: MIT
/* The caller's buffers, copied and found sound. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/abi.h"
#include "plan/pack/pack.h"

#define LONGEST_NAME 64

struct label input_label(const struct vramp_buffer *buffers, size_t index)
{
	const char *name = buffers[index].name;
	struct label label;
	size_t length;

	if (!name) {
		snprintf(label.text, sizeof(label.text), "#%zu", index);
		return label;
	}
	length = strnlen(name, LONGEST_NAME);
	while (length && (name[length] & 0xc0) == 0x80) /* not inside a UTF-8 character */
		length--;
	snprintf(label.text, sizeof(label.text), "'%.*s%s'", (int)length, name,
		 name[length] ? "..." : "");
	for (unsigned char *c = (unsigned char *)label.text; *c; c++) {
		if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
			c[0] = c[1] = '?';
		else if (*c < ' ' || *c == 0x7f)
			*c = '?';
	}
	return label;
}

static int check_gaps(const struct vramp_buffer *buffer)
{
	int64_t time = buffer->lower;

	if (buffer->gap_count && !buffer->gaps)
		return fail(EINVAL, "its gaps are NULL");
	for (uint32_t i = 0; i < buffer->gap_count; i++) {
		const struct vramp_gap *gap = &buffer->gaps[i];

		if (gap->lower < time || gap->upper < gap->lower || gap->upper > buffer->upper)
			return fail(EINVAL,
				    "its gap [%" PRId64 ", %" PRId64 ") is reversed, out of order "
				    "or outside its lifetime [%" PRId64 ", %" PRId64 ")",
				    gap->lower, gap->upper, buffer->lower, buffer->upper);
		if (gap->from < 0 || gap->to < gap->from || gap->to > buffer->bytes)
			return fail(EINVAL,
				    "a gap keeps bytes [%" PRId64 ", %" PRId64
				    "), which are reversed or outside its %" PRId64 " bytes",
				    gap->from, gap->to, buffer->bytes);
		time = gap->upper;
	}
	return 0;
}

static int check_buffer(const struct vramp_buffer *buffer)
{
	if (abi_check_flags(buffer->flags, VRAMP_BUFFER_FIXED) ||
	    abi_check_flags(buffer->reserved, 0))
		return -EINVAL;
	if (buffer->upper < buffer->lower)
		return fail(EINVAL, "its lifetime [%" PRId64 ", %" PRId64 ") is reversed",
			    buffer->lower, buffer->upper);
	if (buffer->bytes < 0)
		return fail(EINVAL, "its size, %" PRId64 ", is negative", buffer->bytes);
	if (buffer->alignment < 0)
		return fail(EINVAL, "its alignment, %" PRId64 ", is negative", buffer->alignment);
	if (buffer->colour == VRAMP_ALL_COLOURS)
		return fail(EINVAL, "its colour, %" PRIu32 ", is reserved", buffer->colour);
	if (buffer->flags & VRAMP_BUFFER_FIXED &&
	    (buffer->offset < 0 || buffer->offset % buffer->alignment))
		return fail(EINVAL,
			    "its fixed offset, %" PRId64
			    ", is negative or off its alignment of %" PRId64,
			    buffer->offset, buffer->alignment);
	return check_gaps(buffer);
}

/* Keeps even a plan that reuses no byte below 2^63, so that no packer has to think of overflow. */
static int add_to_total(const struct vramp_buffer *buffer, int64_t *total, int64_t *highest_fixed)
{
	int64_t padding = buffer->alignment - 1;

	if (buffer->flags & VRAMP_BUFFER_FIXED) {
		padding = buffer->offset > *highest_fixed ? buffer->offset - *highest_fixed : 0;
		*highest_fixed += padding;
	}
	if (__builtin_add_overflow(*total, padding, total) ||
	    __builtin_add_overflow(*total, buffer->bytes, total))
		return fail(EOVERFLOW,
			    "with its %" PRId64 " bytes, the sum of the sizes, padding and "
			    "highest fixed offset overflows 63 bits",
			    buffer->bytes);
	return 0;
}

int check_array(const void *array, size_t count, const char *what)
{
	if (count > VRAMP_MAX_BUFFERS)
		return fail(E2BIG, "%zu %s are more than the limit of %d", count, what,
			    VRAMP_MAX_BUFFERS);
	return count && !array ? fail(EINVAL, "the %s are NULL", what) : 0;
}

int input_read(struct arrays *arrays, const struct vramp_buffer *theirs, size_t count,
	       size_t buffer_size, struct vramp_buffer **buffers)
{
	int64_t total = 0, highest_fixed = 0;
	uint64_t gaps = 0;
	int ret = check_array(theirs, count, "buffers");

	if (ret)
		return ret;
	*buffers = arrays_add(arrays, count, sizeof(**buffers));
	for (size_t i = 0; !arrays->error && i < count; i++) {
		struct vramp_buffer *buffer = &(*buffers)[i];

		ret = abi_read_element(buffer, sizeof(*buffer), theirs, buffer_size, i);
		if (ret)
			return ret;
		buffer->alignment = buffer->alignment ?: 1;
		gaps += buffer->gap_count;
		if (gaps > VRAMP_MAX_GAPS)
			return fail(E2BIG, "there are more gaps than the limit of %d",
				    VRAMP_MAX_GAPS);
		ret = check_buffer(buffer) ?: add_to_total(buffer, &total, &highest_fixed);
		if (ret)
			return fail(-ret, "buffer %s: %s", input_label(*buffers, i).text,
				    vramp_error_message());
	}
	return arrays->error;
}
