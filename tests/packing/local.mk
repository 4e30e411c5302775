# SPDX-License-Identifier: MIT

packing_suites = tests/packing/examples tests/packing/properties tests/packing/refusals

if HAVE_CMOCKA
check_LTLIBRARIES += tests/packing/libpuzzles.la
check_PROGRAMS += $(packing_suites)
TESTS += $(packing_suites)
endif

tests_packing_libpuzzles_la_SOURCES = \
	tests/packing/outcome.c tests/packing/outcome.h \
	tests/packing/puzzle.c tests/packing/puzzle.h

packing_libraries = tests/packing/libpuzzles.la lib/libvramp.la $(CMOCKA_LIBS)
tests_packing_examples_LDADD = $(packing_libraries)
tests_packing_properties_LDADD = $(packing_libraries)
tests_packing_refusals_LDADD = $(packing_libraries)
