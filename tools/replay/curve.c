// SPDX-License-Identifier: MIT
/* The miss rate against the budget, in characters. A policy's mark is its initial. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/replay/study.h"

#define COLUMNS 68
#define ROWS 17
#define ROWS_PER_LABEL 4
#define MARGIN 7
#define SHARED_MARK '*'
#define LINE_MARK '.'
/* Budgets that span more than this ratio get a logarithmic axis. */
#define LINEAR_RATIO 16

struct chart {
	uint64_t least, most; /* budgets */
	bool logarithmic;
	double top; /* the miss rate of the highest row */
	char cells[ROWS][COLUMNS];
};

static double miss_rate(const struct trial *trial)
{
	return 1 - hit_rate(trial);
}

static int column_of(const struct chart *chart, uint64_t budget)
{
	double above = (double)(budget - chart->least), span = (double)(chart->most - chart->least);

	if (chart->logarithmic) {
		above = log1p(above / (double)chart->least);
		span = log1p(span / (double)chart->least);
	}
	return (int)lround(above / span * (COLUMNS - 1));
}

static char *cell_at(struct chart *chart, int column, double rate)
{
	return &chart->cells[lround((1 - rate / chart->top) * (ROWS - 1))][column];
}

static void choose_axes(struct chart *chart, const struct study *study)
{
	static const double tops[] = { 0.001, 0.002, 0.004, 0.01, 0.02, 0.04,
				       0.1,   0.2,   0.4,   0.6,  0.8 };
	double highest = 0;

	for (size_t i = 0; i < trial_count(study); i++) {
		chart->least = min_u64(chart->least, study->trials[i].budget);
		chart->most = max_u64(chart->most, study->trials[i].budget);
		highest = fmax(highest, miss_rate(&study->trials[i]));
	}
	chart->logarithmic = chart->least && chart->most / chart->least > LINEAR_RATIO;
	chart->top = 1;
	for (size_t i = ARRAY_SIZE(tops); i-- && tops[i] >= highest;)
		chart->top = tops[i];
}

/* The same policy in the next larger budget, or NULL. Budgets come in any order. */
static const struct trial *next_trial(const struct study *study, size_t index)
{
	const struct trial *next = NULL;

	for (size_t i = index % study->policy_count; i < trial_count(study);
	     i += study->policy_count) {
		const struct trial *trial = &study->trials[i];

		if (trial->budget > study->trials[index].budget &&
		    (!next || trial->budget < next->budget))
			next = trial;
	}
	return next;
}

static void draw_line(struct chart *chart, const struct trial *from, const struct trial *to)
{
	int first = column_of(chart, from->budget), last = column_of(chart, to->budget);

	for (int column = first + 1; column < last; column++) {
		double way = (double)(column - first) / (last - first);
		char *cell =
			cell_at(chart, column, miss_rate(from) * (1 - way) + miss_rate(to) * way);

		if (*cell == ' ')
			*cell = LINE_MARK;
	}
}

static void draw_mark(struct chart *chart, const struct trial *trial)
{
	char *cell = cell_at(chart, column_of(chart, trial->budget), miss_rate(trial));
	char mark = trial->policy[0];

	*cell = *cell == ' ' || *cell == LINE_MARK || *cell == mark ? mark : SHARED_MARK;
}

static void print_rows(const struct chart *chart)
{
	for (int row = 0; row < ROWS; row++) {
		char label[16] = "";
		int length = COLUMNS;

		if (row % ROWS_PER_LABEL == 0)
			snprintf(label, sizeof(label), "%.3g%%",
				 100 * chart->top * (ROWS - 1 - row) / (ROWS - 1));
		while (length && chart->cells[row][length - 1] == ' ')
			length--;
		printf("%*s |%.*s\n", MARGIN - 1, label, length, chart->cells[row]);
	}
}

/* Labels the largest budget, and each other that there is room for. */
static void print_axis(const struct chart *chart, const struct study *study)
{
	char ticks[COLUMNS], labels[COLUMNS + 1 + sizeof(struct figure)];
	struct figure last = format_budget(study, chart->most);

	memset(ticks, '-', sizeof(ticks));
	memset(labels, ' ', sizeof(labels));
	memcpy(labels + COLUMNS - strlen(last.text), last.text, strlen(last.text));
	ticks[COLUMNS - 1] = '+';
	for (size_t i = 0; i < trial_count(study); i += study->policy_count) {
		struct figure label = format_budget(study, study->trials[i].budget);
		size_t column = column_of(chart, study->trials[i].budget);
		size_t length = strlen(label.text);
		bool vacant = true;

		for (size_t at = column - min_u64(column, 2); at < column + length + 2; at++)
			vacant &= labels[at] == ' ';
		if (vacant) {
			memcpy(labels + column, label.text, length);
			ticks[column] = '+';
		}
	}
	printf("%*s +%.*s\n", MARGIN - 1, "", COLUMNS, ticks);
	printf("%*s  %.*s\n", MARGIN - 1, "", COLUMNS, labels);
}

void print_curve(const struct study *study)
{
	struct chart chart = { .least = UINT64_MAX };

	choose_axes(&chart, study);
	if (chart.least >= chart.most)
		return;
	memset(chart.cells, ' ', sizeof(chart.cells));
	for (size_t i = 0; i < trial_count(study); i++) {
		const struct trial *next = next_trial(study, i);

		if (next)
			draw_line(&chart, &study->trials[i], next);
		draw_mark(&chart, &study->trials[i]);
	}

	printf("\nMiss rate by budget%s%s\n", study->unit == UNIT_PAGES ? " in pages" : "",
	       chart.logarithmic ? " (logarithmic)" : "");
	print_rows(&chart);
	print_axis(&chart, study);
	printf("%*s", MARGIN - 1, "");
	for (size_t i = 0; i < study->policy_count; i++)
		printf("  %c %s", study->policies[i][0], study->policies[i]);
	puts(study->policy_count > 1 ? "  * several" : "");
}
