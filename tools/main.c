// SPDX-License-Identifier: MIT
#include <errno.h>
#include <locale.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <vramp/vramp.h>

#include "tools/command.h"
#include "tools/json.h"

#define COMMAND(name) extern const struct command name##_command;
#include "tools/commands.h"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "tools/commands.h"
	NULL,
};

static void print_help(FILE *out)
{
	fputs("Usage: vramp COMMAND [OPTIONS]\n"
	      "\n"
	      "Pages a working set larger than a GPU's memory through an exact budget.\n"
	      "\n"
	      "Commands:\n",
	      out);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(out, "  %-9s%s\n", (*command)->name, (*command)->summary);
	fputs("\n"
	      "Options:\n"
	      "  -h, --help     show this, or a command's own options\n"
	      "  -V, --version  show the release\n"
	      "\n"
	      "Sizes read as 512, 64K, 1.5GiB or 8GB. Exit status: 0 done, 1 failed, 2 wrong "
	      "usage.\n",
	      out);
}

static bool is_help(const char *word)
{
	return !strcmp(word, "-h") || !strcmp(word, "--help");
}

static bool asks_for_help(char **words)
{
	for (; *words && strcmp(*words, "--") != 0; words++) {
		if (is_help(*words))
			return true;
	}
	return false;
}

static const struct command *find_command(const char *name)
{
	const struct command *const *command = commands;

	while (*command && strcmp((*command)->name, name) != 0)
		command++;
	return *command;
}

/* argv[0] is the first word after "vramp". */
static int run(int argc, char **argv)
{
	bool help = is_help(argv[0]) || !strcmp(argv[0], "help");
	const struct command *command;
	const char *name;

	if (!strcmp(argv[0], "-V") || !strcmp(argv[0], "--version")) {
		printf("vramp %s\n", vramp_version());
		return EXIT_SUCCESS;
	}
	if (help && argc == 1) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	name = argv[help];
	command = find_command(name);
	if (!command)
		return usage_error("unknown %s '%s'", *name == '-' ? "option" : "command", name);
	command_enter(command);
	if (asks_for_help(argv) || help) {
		fputs(command->help, stdout);
		return EXIT_SUCCESS;
	}
	return command->run(argc, argv);
}

int main(int argc, char **argv)
{
	int status;

	/* Names in checkpoints and traces are UTF-8 whatever the user's locale is. */
	setlocale(LC_CTYPE, "C.UTF-8");
	json_setup();
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	status = run(argc - 1, argv + 1);

	/* What an earlier write failed with is no longer known. */
	errno = EIO;
	if (fflush(stdout) || ferror(stdout))
		return failure("cannot write to standard output: %m");
	return status;
}
