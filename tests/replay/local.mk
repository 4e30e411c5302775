# SPDX-License-Identifier: MIT

replay_suites = tests/replay/api tests/replay/live
if HAVE_CMOCKA
check_PROGRAMS += $(replay_suites)
TESTS += $(replay_suites)
endif

tests_replay_api_SOURCES = tests/replay/api.c tests/replay/requests.h
tests_replay_api_LDADD = lib/libvramp.la $(CMOCKA_LIBS)

tests_replay_live_LDADD = $(cache_libraries)
