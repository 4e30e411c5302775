# SPDX-License-Identifier: MIT

plan_suites = tests/plan/budget tests/plan/graph tests/plan/peak tests/plan/plan

if HAVE_CMOCKA
check_LTLIBRARIES += tests/plan/libgraphs.la
check_PROGRAMS += $(plan_suites)
TESTS += $(plan_suites)
endif

tests_plan_libgraphs_la_SOURCES = \
	tests/plan/sample.c tests/plan/sample.h \
	tests/plan/sketch.c tests/plan/sketch.h

plan_libraries = tests/plan/libgraphs.la lib/libvramp.la $(CMOCKA_LIBS)
tests_plan_budget_LDADD = $(plan_libraries)
tests_plan_graph_LDADD = $(plan_libraries)
tests_plan_peak_LDADD = $(plan_libraries)
tests_plan_plan_LDADD = $(plan_libraries)
