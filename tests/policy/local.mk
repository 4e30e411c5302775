# SPDX-License-Identifier: MIT

policy_suites = tests/policy/adaptive tests/policy/hints tests/policy/rules tests/policy/schedule
if HAVE_CMOCKA
check_PROGRAMS += $(policy_suites)
TESTS += $(policy_suites)
endif

tests_policy_adaptive_SOURCES = tests/policy/adaptive.c tests/policy/workloads.h
tests_policy_adaptive_LDADD = lib/libvramp.la $(CMOCKA_LIBS)
tests_policy_hints_LDADD = $(cache_libraries)
tests_policy_rules_LDADD = lib/libvramp.la $(CMOCKA_LIBS)
tests_policy_schedule_LDADD = lib/libinternal.la $(CMOCKA_LIBS)

TESTS += tests/policy/traces.sh
EXTRA_DIST += tests/policy/traces.sh
