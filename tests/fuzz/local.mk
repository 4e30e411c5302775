# SPDX-License-Identifier: MIT

check_LTLIBRARIES += tests/fuzz/libtargets.la
tests_fuzz_libtargets_la_SOURCES = \
	tests/fuzz/command.c tests/fuzz/command.h \
	tests/fuzz/driver.c tests/fuzz/driver.h \
	tests/fuzz/fuzz.c tests/fuzz/fuzz.h \
	tests/fuzz/mutate.c tests/fuzz/mutate.h \
	tests/fuzz/targets.h \
	tests/fuzz/model.c \
	tests/fuzz/peak.c \
	tests/fuzz/plan.c \
	tests/fuzz/replay.c \
	tests/fuzz/store.c \
	tests/fuzz/traces.c

# The command's own objects, so that nothing is compiled twice.
fuzz_objects = tests/fuzz/libtargets.la $(tools_vramp_OBJECTS)

check_PROGRAMS += tests/fuzz/seeded
tests_fuzz_seeded_LDFLAGS = -Wl,--wrap=main
tests_fuzz_seeded_LDADD = $(fuzz_objects) $(tools_vramp_LDADD)
tests_fuzz_seeded_DEPENDENCIES = $(fuzz_objects) lib/libvramp.la lib/base/libplain.la

# Only ./dev fuzz builds this one, with clang.
EXTRA_PROGRAMS = tests/fuzz/guided
tests_fuzz_guided_LDFLAGS = -Wl,--wrap=main
tests_fuzz_guided_LDADD = $(fuzz_objects) $(tools_vramp_LDADD) $(LIBFUZZER_LIBS)
tests_fuzz_guided_DEPENDENCIES = $(fuzz_objects) lib/libvramp.la lib/base/libplain.la

TESTS += tests/fuzz/seeded.sh
EXTRA_DIST += tests/fuzz/seeded.sh tests/fuzz/seeds.sh tests/fuzz/gguf.py tests/fuzz/vramp_trace.py
