// SPDX-License-Identifier: MIT
/* libCacheSim's oracleGeneral: records with no header. */
#include <endian.h>
#include <inttypes.h>

#include "base/numbers.h"
#include "tools/replay/format.h"

#define SNIFFED_RECORDS 16
#define LONGEST_TRACE (INT64_C(1) << 48)

struct record {
	uint32_t time;
	uint64_t id;
	uint32_t size;
	/* Writers count it in different ways, and a trace may have been cut, so it is not used. */
	uint64_t next_use;
} __attribute__((packed));

/* The format has no magic, but text and compressed data do not pass this. */
static bool is_plausible(const struct record *record)
{
	int64_t next_use = le64toh(record->next_use);

	return next_use == INT64_MAX || (next_use >= -2 && next_use < LONGEST_TRACE);
}

static bool recognise(struct reader *reader)
{
	size_t bytes;
	const struct record *records = (const void *)input_peek(&reader->input, &bytes);
	bool any = false;

	for (size_t i = 0; i < min_u64(bytes / sizeof(*records), SNIFFED_RECORDS); i++) {
		if (!is_plausible(&records[i]))
			return false;
		any |= records[i].size || records[i].next_use;
	}
	return any;
}

static int read_records(struct reader *reader)
{
	const char *name = reader->input.name;
	int status = 0;

	reader->sized = true;
	for (uint64_t number = 1; !status; number++) {
		struct record record;
		size_t bytes = input_read(&reader->input, &record, sizeof(record));

		if (!bytes || reader->input.failed)
			break;
		if (bytes < sizeof(record))
			return failure("%s: record %" PRIu64 " is cut short: %zu of %zu bytes",
				       name, number, bytes, sizeof(record));
		if (!is_plausible(&record))
			return failure("%s: record %" PRIu64 " is damaged, or not oracleGeneral: "
				       "its next use is %" PRId64,
				       name, number, (int64_t)le64toh(record.next_use));
		status = reader_request(reader, (struct vramp_key){ .low = le64toh(record.id) },
					le32toh(record.size), false);
	}
	return status;
}

const struct format oracle_general_format = {
	.name = "oracleGeneral",
	.binary = true,
	.recognise = recognise,
	.read = read_records,
};
