# SPDX-License-Identifier: MIT

command_tests = tests/command/frame.sh

# Paging models
command_tests += tests/command/info.sh tests/command/sample.sh tests/command/stream.sh
fake_cuda_suites += tests/command/stream.sh
# The command, on a library that records no fence at a release. The rpath only makes that shared.
check_LTLIBRARIES += tests/command/libunfenced.la
tests_command_libunfenced_la_SOURCES = tests/command/unfenced.c
tests_command_libunfenced_la_LIBADD = lib/libinternal.la
tests_command_libunfenced_la_LDFLAGS = -rpath /nowhere -Wl,--wrap=fences_record \
	-Wl,--version-script=$(top_srcdir)/lib/libvramp.map
check_PROGRAMS += tests/command/unfenced
tests_command_unfenced_SOURCES =
unfenced_objects = $(tools_vramp_OBJECTS) tests/command/libunfenced.la lib/base/libplain.la
tests_command_unfenced_LDADD = $(unfenced_objects) $(tools_libraries)
tests_command_unfenced_DEPENDENCIES = $(unfenced_objects)
command_tests += tests/command/example.sh
check_PROGRAMS += doc/examples/page
doc_examples_page_LDADD = lib/libvramp.la

# Storing written pages
command_tests += tests/command/store.sh

# Measuring
command_tests += tests/command/bench.sh tests/command/bench-kv.sh
fake_cuda_suites += tests/command/bench.sh

# Choosing a policy
command_tests += tests/command/replay.sh tests/command/replay-formats.sh

# Planning memory
command_tests += tests/command/packing.sh tests/command/plan.sh

# Reading text
command_tests += tests/command/saved-text.sh

# Explaining a run
command_tests += tests/command/top.sh tests/command/trace.sh

# What the scripts run beside the command, for ./dev test to build.
command_helpers = doc/examples/page tests/command/unfenced tests/support/without-uring \
	tests/trace/actor tools/developer/vramp

AM_TESTS_ENVIRONMENT += VRAMP_BUILD='$(abs_top_builddir)'; export VRAMP_BUILD;
TESTS += $(command_tests)
EXTRA_DIST += $(command_tests) tests/command/lib.sh
