# SPDX-License-Identifier: MIT

trace_suites = tests/trace/events tests/trace/files tests/trace/status
if HAVE_CMOCKA
check_LTLIBRARIES += tests/trace/librecording.la
check_PROGRAMS += $(trace_suites)
TESTS += $(trace_suites)
fake_cuda_suites += tests/trace/events
endif

tests_trace_librecording_la_SOURCES = tests/trace/recording.c tests/trace/recording.h

trace_libraries = tests/trace/librecording.la $(cache_libraries)
tests_trace_events_LDADD = tests/plan/libgraphs.la $(trace_libraries)
tests_trace_files_LDADD = $(trace_libraries)
tests_trace_status_LDADD = $(trace_libraries)

check_PROGRAMS += tests/trace/actor
tests_trace_actor_LDADD = lib/libvramp.la
EXTRA_DIST += tests/trace/version-1.trace
