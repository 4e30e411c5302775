# SPDX-License-Identifier: MIT

core_suites = tests/core/column tests/core/growth tests/core/mixed tests/core/tier
if HAVE_CMOCKA
check_PROGRAMS += $(core_suites)
TESTS += $(core_suites)
endif

tests_core_column_LDADD = lib/libinternal.la $(CMOCKA_LIBS)

tests_core_growth_LDADD = lib/libinternal.la $(CMOCKA_LIBS)

tests_core_tier_SOURCES = tests/core/tier.c tests/core/shadow.c tests/core/shadow.h
tests_core_tier_LDADD = lib/libinternal.la $(CMOCKA_LIBS)

tests_core_mixed_SOURCES = tests/core/mixed.c tests/replay/requests.h
tests_core_mixed_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_ROOT='"$(abs_top_srcdir)"'
tests_core_mixed_LDADD = lib/libinternal.la $(CMOCKA_LIBS)
