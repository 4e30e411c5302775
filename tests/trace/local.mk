# SPDX-License-Identifier: MIT

trace_suites = tests/trace/events
if HAVE_CMOCKA
check_PROGRAMS += $(trace_suites)
TESTS += $(trace_suites)
endif

recording_sources = tests/trace/recording.c tests/trace/recording.h

tests_trace_events_SOURCES = tests/trace/events.c $(recording_sources)
tests_trace_events_LDADD = $(cache_libraries)
