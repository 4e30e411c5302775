// SPDX-License-Identifier: MIT
/* vramp store: what a folder store holds, whether it is sound, and emptying it. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <vramp/store.h>

#include "tools/command.h"
#include "tools/json.h"
#include "tools/text.h"
#include "tools/units.h"

#define MARGIN 11

static const char help[] =
	"Usage: vramp store list|check|clear DIR [--json]\n"
	"\n"
	"Inspect or empty the folder where a cache stores its written pages. This needs\n"
	"no namespace. Inspecting changes nothing, and may run while the cache is at work.\n"
	"\n"
	"  list    print each page's key, its size and whether it is kept, oldest first\n"
	"  check   read every page and compare its checksum; exit 1 if one is corrupt\n"
	"  clear   drop every page, kept ones too, unless a cache has the folder open\n"
	"\n"
	"Options:\n"
	"  --json  print one JSON object\n";

static const struct option options[] = { { "json", no_argument, NULL, 'J' }, { 0 } };

struct inspection {
	const char *path;
	struct vramp_store *store;
	struct vramp_store_info info;
	json_t *report; /* NULL for text */
};

struct named_page {
	struct key_text key;
	uint64_t bytes;
	bool kept;
};

static struct named_page page_at(const struct inspection *inspection, uint64_t index)
{
	struct vramp_store_page page = { .size = sizeof(page) };

	if (vramp_store_page(inspection->store, index, &page))
		exit(library_failure());
	return (struct named_page){ format_key(page.key), page.bytes, page.kept };
}

static json_t *page_json(struct named_page page)
{
	return json_pack("{sssosb}", "key", page.key.text, "bytes", json_u64(page.bytes), "kept",
			 page.kept);
}

static void describe(const struct inspection *inspection)
{
	const struct vramp_store_info *info = &inspection->info;
	json_t *report = inspection->report;

	if (report) {
		json_put(report, "namespace", json_text(info->store_namespace));
		json_put(report, "version", json_u64(info->version));
		json_put(report, "has_writer", json_boolean(info->has_writer));
		json_put(report, "budget_bytes", json_u64(info->budget_bytes));
		json_put(report, "file_bytes", json_u64(info->file_bytes));
		json_put(report, "page_bytes", json_u64(info->page_bytes));
		json_put(report, "pages", json_u64(info->pages));
		json_put(report, "kept_bytes", json_u64(info->kept_bytes));
		json_put(report, "kept_pages", json_u64(info->kept_pages));
		return;
	}
	print_line("%-*s%s", MARGIN, "Namespace", info->store_namespace);
	print_line("%-*s%" PRIu32 "%s", MARGIN, "Format", info->version,
		   info->has_writer ? "; a cache is writing it" : "");
	print_line("%-*s%s of %s", MARGIN, "Files", format_size(info->file_bytes).text,
		   info->budget_bytes > INT64_MAX ? "no limit"
						  : format_size(info->budget_bytes).text);
	print_line("%-*s%" PRIu64 ", with %s", MARGIN, "Pages", info->pages,
		   format_size(info->page_bytes).text);
	print_line("%-*s%" PRIu64 ", with %s", MARGIN, "Kept", info->kept_pages,
		   format_size(info->kept_bytes).text);
}

/* Line by line, since a table would hold a million of them in memory. */
static int list(struct inspection *inspection)
{
	json_t *pages = inspection->report ? json_array() : NULL;

	describe(inspection);
	if (pages)
		json_put(inspection->report, "list", pages);
	else if (inspection->info.pages)
		printf("\n%-32s %12s\n", "KEY", "BYTES");
	for (uint64_t i = 0; i < inspection->info.pages; i++) {
		struct named_page page = page_at(inspection, i);

		if (pages)
			json_array_append_new(pages, page_json(page));
		else
			printf("%s %12" PRIu64 "%s\n", page.key.text, page.bytes,
			       page.kept ? "  kept" : "");
	}
	if (inspection->info.damaged_records)
		notice("%" PRIu64 " damaged records cannot be listed",
		       inspection->info.damaged_records);
	return EXIT_SUCCESS;
}

/* With the library's message. */
static void name_corrupt(const struct inspection *inspection, uint64_t index, json_t *pages)
{
	struct named_page page = page_at(inspection, index);

	if (pages) {
		json_t *object = page_json(page);

		json_put(object, "cause", json_text(vramp_error_message()));
		json_array_append_new(pages, object);
	} else {
		print_line("%-*s%s: %s", MARGIN, "Bad page", page.key.text, vramp_error_message());
	}
}

static int check(struct inspection *inspection)
{
	uint64_t unnamed = inspection->info.damaged_records;
	uint64_t corrupt = unnamed, torn = 0, removed = 0;
	json_t *report = inspection->report, *pages = report ? json_array() : NULL;

	describe(inspection);
	for (uint64_t i = 0; i < inspection->info.pages; i++) {
		int ret = vramp_store_check(inspection->store, i);

		if (ret == -ENOMEM)
			exit(library_failure());
		torn += ret == -ENODATA;
		removed += ret == -ENOENT;
		if (ret && ret != -ENODATA && ret != -ENOENT) {
			name_corrupt(inspection, i, pages);
			corrupt++;
		}
	}
	if (report) {
		json_put(report, "corrupt_pages", json_u64(corrupt));
		json_put(report, "damaged_records", json_u64(unnamed));
		json_put(report, "torn_pages", json_u64(torn));
		json_put(report, "removed_pages", json_u64(removed));
		json_put(report, "corrupt", pages);
	} else {
		print_line("%-*s%" PRIu64, MARGIN, "Corrupt", corrupt);
		if (unnamed)
			print_line("%-*s%" PRIu64 " of those: their records are damaged", MARGIN,
				   "Unnamed", unnamed);
		if (torn)
			print_line("%-*s%" PRIu64 " by a power loss; a cache takes them for absent",
				   MARGIN, "Torn", torn);
		if (removed)
			print_line("%-*s%" PRIu64 " by the cache, during the check", MARGIN,
				   "Removed", removed);
	}
	if (!corrupt)
		return EXIT_SUCCESS;
	return failure("%s has %" PRIu64 " corrupt page%s; a cache drops each one that it meets",
		       inspection->path, corrupt, corrupt == 1 ? "" : "s");
}

static void open_store(struct inspection *inspection)
{
	if (vramp_store_open(inspection->path, &inspection->store))
		exit(library_failure());
	vramp_store_info(inspection->store, &inspection->info);
}

/* What is described is the store that it leaves. */
static int clear(struct inspection *inspection)
{
	struct vramp_store_info before = inspection->info;

	if (vramp_store_clear(inspection->path))
		exit(library_failure());
	vramp_store_close(inspection->store);
	open_store(inspection);
	describe(inspection);
	if (inspection->report) {
		json_put(inspection->report, "cleared_pages", json_u64(before.pages));
		json_put(inspection->report, "cleared_bytes", json_u64(before.page_bytes));
	} else {
		print_line("%-*s%" PRIu64 ", with %s", MARGIN, "Cleared", before.pages,
			   format_size(before.page_bytes).text);
	}
	return EXIT_SUCCESS;
}

static int inspect(const char *path, bool json, int (*action)(struct inspection *inspection))
{
	struct inspection inspection = { .path = path, .info.size = sizeof(inspection.info) };
	int status;

	open_store(&inspection);
	inspection.report = json ? json_object() : NULL;
	status = action(&inspection);
	if (json && json_report(inspection.report))
		status = EXIT_FAILURE;
	vramp_store_close(inspection.store);
	return status;
}

static int run(int argc, char **argv)
{
	int (*action)(struct inspection * inspection);
	const char *name, *path;
	bool json = false;
	int option;

	while ((option = getopt_long(argc, argv, ":", options, NULL)) != -1) {
		if (option != 'J')
			return bad_option(option, argv);
		json = true;
	}
	if (optind == argc)
		return usage_error("say list, check or clear, and the store's folder");
	name = argv[optind++];
	action = !strcmp(name, "list")	  ? list
		 : !strcmp(name, "check") ? check
		 : !strcmp(name, "clear") ? clear
					  : NULL;
	if (!action)
		return usage_error("'%s' is not list, check or clear", name);
	if (one_operand(argc, argv, "DIR", &path))
		return EXIT_USAGE;
	return inspect(path, json, action);
}

const struct command store_command = {
	.name = "store",
	.summary = "list, check or clear the pages in a store's folder",
	.help = help,
	.run = run,
};
