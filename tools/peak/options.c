// SPDX-License-Identifier: MIT
/* The options that `peak` and `report` share. */
#include <string.h>
#include <vramp/cache.h>

#include "tools/command.h"
#include "tools/fallbacks.h"
#include "tools/peak/dump.h"

static int parse_tier(const char *name, uint64_t *tier)
{
	for (*tier = 0; *tier <= VRAMP_TIER_HOST; ++*tier) {
		if (!strcmp(name, tier_name(*tier)))
			return 0;
	}
	return usage_error("--tier: '%s' is neither device nor host", name);
}

int dump_option(struct dump_options *options, int option, char **argv)
{
	switch (option) {
	case 'd':
		options->space_word = "device";
		return parse_count("--device", optarg + (strncmp(optarg, "cuda:", 5) ? 0 : 5), 0,
				   UINT32_MAX - 1, &options->space);
	case 'i':
		options->space_word = "tier";
		return parse_tier(optarg, &options->space);
	case 'c':
		options->space_word = "colour";
		return parse_count("--colour", optarg, 0, UINT32_MAX - 1, &options->space);
	case 'w':
		options->own = optarg;
		return 0;
	case 'b':
		options->has_budget = true;
		return parse_size("--budget", optarg, &options->budget);
	case 'p':
	case 'n':
		options->pack = option == 'p' ? PACK_ALWAYS : PACK_NEVER;
		return 0;
	default:
		return bad_option(option, argv);
	}
}
