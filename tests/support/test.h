/* SPDX-License-Identifier: MIT */
/* CMocka, and assertions on the library's errors. */
#ifndef SUPPORT_TEST_H
#define SUPPORT_TEST_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <vramp/common.h>

/* CMocka's macro would swallow the fake driver's control of the same name. */
#undef fail
#undef fail_msg
#define fail_msg(format, ...) (print_error(format "\n", ##__VA_ARGS__), _fail(__FILE__, __LINE__))

static inline void check_result(int ret, int expected, const char *words, const char *file,
				int line)
{
	if (ret == expected && strstr(vramp_error_message(), words))
		return;
	print_error("expected %d with \"%s\", got %d with \"%s\"\n", expected, words, ret,
		    vramp_error_message());
	_fail(file, line);
	abort(); /* never reached, which analysers cannot tell */
}

#define assert_ok(call) check_result(call, 0, "", __FILE__, __LINE__)
/* `code` is a positive errno, and the message must hold `words`. */
#define assert_fails(call, code, words) check_result(call, -(code), words, __FILE__, __LINE__)

#endif
