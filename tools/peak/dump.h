/* SPDX-License-Identifier: MIT */
/*
 * A file of any known format, read into the planner's heap. A "position" is a count of the heap's
 * events that have happened. A new format is a file, and a line in dump.c.
 */
#ifndef TOOLS_PEAK_DUMP_H
#define TOOLS_PEAK_DUMP_H

#include <getopt.h>
#include <jansson.h>
#include <vramp/plan.h>

#include "tools/input.h"
#include "tools/list.h"
#include "tools/replay/numbering.h"
#include "tools/units.h"

struct dump_options {
	const char *path;
	const char *space_word; /* the option that gave `space`, or NULL */
	uint64_t space;		/* a device, or a colour */
	const char *own;	/* paths that hold this text are the user's source */
	bool has_budget;
	uint64_t budget; /* for a graph */
	bool with_activity;
	enum {
		PACK_IF_QUICK,
		PACK_ALWAYS,
		PACK_NEVER
	} pack;
};

/* Where buffers come from: a source line, or an owner. */
struct site {
	char *name;
	char *stack; /* of its first buffer, a frame a line and innermost first; or NULL */
};

/* From this position on, this many bytes are taken from the device. */
struct level {
	uint32_t position;
	uint64_t bytes;
};

struct shortage {
	uint32_t position, site;
	uint64_t requested_bytes, device_free_bytes, reserved_bytes;
};

struct dump {
	const struct dump_options *options;
	const char *name;
	const struct dump_format *format;
	const struct vramp_heap *heap;
	uint32_t colour; /* of the heap's that is shown */
	uint64_t space;	 /* the file's own number for that */
	bool partial;
	json_t *notes; /* sentences for the user */

	/* If there are any, a buffer's tag is an index here. */
	LIST(struct site) sites;
	LIST(struct level) reserved;
	LIST(struct shortage) shortages;
	json_t *activity; /* of a cache, if asked for: see activity.h */

	struct numbering site_numbers;
	struct numbering stacks;  /* long lists of frames: `bytes` is the site plus one */
	struct vramp_heap *built; /* one of these two owns `heap` */
	struct vramp_plan *plan;
};

enum clock {
	CLOCK_ORDER, /* the events' times say nothing */
	CLOCK_STEPS,
	CLOCK_NANOSECONDS,
};

struct dump_format {
	const char *name;
	const char *title;
	const char *space_word; /* the option that chooses `space` */
	const char *site_word;
	const char *taken_word; /* for the bytes that the allocations take */
	enum clock clock;
	bool addresses; /* offsets are addresses, of any allocation */
	bool text;
	/* Goes by input_peek(), and prints nothing. */
	bool (*recognise)(const struct input *input);
	int (*read)(struct dump *dump, struct input *input);
};

extern const struct dump_format recording_dump, torch_dump, xla_dump, graph_dump, table_dump;

/* For a command's table of options, its help, and its switch. */
/* clang-format off */
#define DUMP_OPTIONS                                \
	{ "device", required_argument, NULL, 'd' }, \
	{ "tier", required_argument, NULL, 'i' },   \
	{ "colour", required_argument, NULL, 'c' }, \
	{ "own", required_argument, NULL, 'w' },    \
	{ "budget", required_argument, NULL, 'b' }, \
	{ "pack", no_argument, NULL, 'p' },         \
	{ "no-pack", no_argument, NULL, 'n' }
/* clang-format on */
#define DUMP_HELP                                                                                  \
	"FILE is a vramp trace, a PyTorch memory snapshot, an XLA HloProto, or what\n"             \
	"`vramp plan` reads or writes; - is standard input.\n"                                     \
	"\n"                                                                                       \
	"  --device N         of a snapshot, also as cuda:N; the default is the busiest\n"         \
	"  --tier TIER        of a trace: device, the default, or host\n"                          \
	"  --colour N         the memory space of a plan or an HloProto; the default is 0\n"       \
	"  --own TEXT         source paths that hold TEXT are yours, even in site-packages\n"      \
	"  --budget SIZE      plan a graph within this\n"                                          \
	"  --pack, --no-pack  always, or never, work out what the planner would need\n"
int dump_option(struct dump_options *options, int option, char **argv);

/* Returns an exit status. Call dump_close() either way. */
int dump_read(struct dump *dump, const struct dump_options *options);
void dump_close(struct dump *dump);

/* `space` as a report gives it: a tier's name, or else a number. */
json_t *dump_space_json(const struct dump *dump);
/* "host tier", "colour 0". */
struct figure dump_space_title(const struct dump *dump);

struct vramp_heap_buffer dump_buffer(const struct dump *dump, uint32_t index);
/* Its own name, or else its site's. */
const char *dump_buffer_name(const struct dump *dump, const struct vramp_heap_buffer *buffer);

/* For the formats: */

void dump_note(struct dump *dump, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The index of the site of that name, which is made if need be. */
uint32_t dump_site(struct dump *dump, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Adds an event to `built`. Returns an exit status. */
int dump_event(struct dump *dump, enum vramp_heap_action action, uint32_t buffer, uint32_t with,
	       int64_t time);
uint32_t dump_position(const struct dump *dump);

/* Prints "NAME: ...", and is EXIT_FAILURE. */
#define dump_failure(dump, format, ...) failure("%s: " format, (dump)->name, ##__VA_ARGS__)
#define heap_failure(dump) dump_failure(dump, "%s", vramp_error_message())

#endif
