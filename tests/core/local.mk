# SPDX-License-Identifier: MIT

core_suites = tests/core/tier
if HAVE_CMOCKA
check_PROGRAMS += $(core_suites)
TESTS += $(core_suites)
endif

tests_core_tier_SOURCES = tests/core/tier.c tests/core/shadow.c tests/core/shadow.h
tests_core_tier_LDADD = lib/libinternal.la $(CMOCKA_LIBS)
