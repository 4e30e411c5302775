/* SPDX-License-Identifier: MIT */
#ifndef TOOLS_REPORT_REPORT_H
#define TOOLS_REPORT_REPORT_H

#include "tools/peak/analysis.h"

/* The files of these names in this folder, which the build turns into strings. */
extern const unsigned char page_html[], page_css[], plots_js[], page_js[];

/* data.c: all that the page's script draws. The analysis must have its timeline. */
json_t *page_data(const struct analysis *analysis);

#endif
