# SPDX-License-Identifier: MIT

# A folder
folder_suites = \
	tests/store/budget \
	tests/store/chains \
	tests/store/crash \
	tests/store/crowd \
	tests/store/damage \
	tests/store/disk \
	tests/store/fixture \
	tests/store/kept \
	tests/store/kill \
	tests/store/model \
	tests/store/opening \
	tests/store/pages \
	tests/store/races \
	tests/store/sharing

if HAVE_CMOCKA
check_LTLIBRARIES += tests/store/libfolder.la
check_PROGRAMS += $(folder_suites)
TESTS += $(folder_suites)
conformance_suites += tests/store/model tests/store/pages
fake_cuda_suites += tests/store/budget tests/store/kept tests/store/model tests/store/pages
endif

tests_store_libfolder_la_SOURCES = tests/store/folder_rig.c tests/store/folder_rig.h

folder_libraries = tests/store/libfolder.la $(cache_libraries)
tests_store_budget_LDADD = $(folder_libraries)
tests_store_chains_LDADD = $(folder_libraries)
tests_store_crash_LDADD = $(folder_libraries)
tests_store_crash_LDFLAGS = -Wl,--wrap=pwrite,--wrap=pwrite64
tests_store_crowd_LDADD = $(folder_libraries)
tests_store_damage_LDADD = $(folder_libraries)
tests_store_disk_LDADD = $(folder_libraries)
tests_store_disk_LDFLAGS = -Wl,--wrap=fdatasync,--wrap=pwrite,--wrap=pwrite64
tests_store_fixture_CPPFLAGS = $(AM_CPPFLAGS) -DSOURCE_ROOT='"$(abs_top_srcdir)"'
tests_store_fixture_LDADD = $(folder_libraries)
tests_store_kept_LDADD = $(folder_libraries)
tests_store_kill_LDADD = $(folder_libraries)
tests_store_model_LDADD = $(folder_libraries)
tests_store_opening_LDADD = $(folder_libraries)
tests_store_opening_LDFLAGS = -Wl,--wrap=fstatfs,--wrap=fstatfs64
tests_store_pages_LDADD = $(folder_libraries)
tests_store_races_LDADD = $(folder_libraries)
tests_store_races_LDFLAGS = -Wl,--wrap=pread,--wrap=pread64,--wrap=pwrite,--wrap=pwrite64
tests_store_sharing_LDADD = $(folder_libraries)
EXTRA_DIST += tests/store/format-1 tests/store/format-2 tests/store/format-3

# Redis or Valkey
redis_suites = \
	tests/store/redis_cluster \
	tests/store/redis_failover \
	tests/store/redis_faults \
	tests/store/redis_pages \
	tests/store/redis_reset \
	tests/store/redis_slow \
	tests/store/redis_tls

if HAVE_CMOCKA
if HAVE_HIREDIS
check_LTLIBRARIES += tests/store/libredis.la
check_PROGRAMS += $(redis_suites)
TESTS += $(redis_suites)
fake_cuda_suites += tests/store/redis_pages
endif
endif

tests_store_libredis_la_SOURCES = \
	tests/store/redis_relay.c tests/store/redis_relay.h \
	tests/store/redis_rig.c tests/store/redis_rig.h

redis_libraries = tests/store/libredis.la $(folder_libraries) $(HIREDIS_LIBS)
tests_store_redis_cluster_LDADD = $(redis_libraries)
tests_store_redis_failover_LDADD = $(redis_libraries)
tests_store_redis_failover_LDFLAGS = -Wl,--wrap=getaddrinfo,--wrap=freeaddrinfo
tests_store_redis_faults_LDADD = $(redis_libraries)
tests_store_redis_pages_LDADD = $(redis_libraries)
tests_store_redis_reset_LDADD = $(redis_libraries)
tests_store_redis_slow_LDADD = $(redis_libraries)
tests_store_redis_tls_LDADD = $(redis_libraries)
