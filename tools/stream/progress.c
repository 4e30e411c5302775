// SPDX-License-Identifier: MIT
#include "tools/stream/progress.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tools/units.h"

#define REDRAW_SECONDS 0.1
#define ERASE_LINE "\r\033[K"
#define FULL "##############################"
#define EMPTY "------------------------------"

static struct {
	bool enabled;
	atomic_bool on_screen;
	char label[48];
	uint64_t done, total;
	double started, drawn;
} bar;

static atomic_int caught;

/* A line that wrapped could not be erased, so it is cut to the terminal. */
static int usable_columns(void)
{
	struct winsize size;

	return (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) || !size.ws_col ? 80 : size.ws_col) - 1;
}

static void draw(void)
{
	double share = bar.total ? (double)bar.done / (double)bar.total : 1;
	int width = (int)strlen(FULL), filled = (int)(share * width);
	double now = seconds_now();
	char line[160];

	if (now - bar.drawn < REDRAW_SECONDS)
		return;
	bar.drawn = now;
	snprintf(line, sizeof(line), "%s [%.*s%.*s] %3d%%  %s", bar.label, filled, FULL,
		 width - filled, EMPTY, (int)(share * 100),
		 bar.done ? format_rate((double)bar.done / (now - bar.started)).text : "");
	fprintf(stderr, ERASE_LINE "%.*s", usable_columns(), line);
	bar.on_screen = true;
}

void progress_start(uint64_t total_bytes, const char *format, ...)
{
	const char *terminal = getenv("TERM");
	va_list arguments;

	bar.enabled = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
	va_start(arguments, format);
	vsnprintf(bar.label, sizeof(bar.label), format, arguments);
	va_end(arguments);
	bar.done = 0;
	bar.total = total_bytes;
	bar.started = seconds_now();
	progress_advance(0);
}

void progress_advance(uint64_t bytes)
{
	bar.done += bytes;
	if (bar.enabled)
		draw();
}

void progress_erase(void)
{
	if (atomic_exchange(&bar.on_screen, false))
		fputs(ERASE_LINE, stderr);
}

static void note_signal(int number)
{
	caught = number;
}

void interrupt_catch(void)
{
	struct sigaction action = { .sa_handler = note_signal,
				    .sa_flags = (int)(SA_RESTART | SA_RESETHAND) };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

bool interrupted(void)
{
	return caught;
}

void interrupt_pass_on(void)
{
	if (caught) {
		fflush(stdout);
		raise(caught);
	}
}
