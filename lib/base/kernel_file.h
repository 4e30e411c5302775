/* SPDX-License-Identifier: MIT */
/* Figures in the text files of /proc and /sys. */
#ifndef BASE_KERNEL_FILE_H
#define BASE_KERNEL_FILE_H

/*
 * The number after `label` on the first line that starts with it; "" takes the first line. It gives
 * `otherwise` where there is no such file, line or number.
 */
double kernel_number(double otherwise, const char *label, const char *path_format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
