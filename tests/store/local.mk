# SPDX-License-Identifier: MIT

# A folder
folder_suites = tests/store/pages

if HAVE_CMOCKA
check_LTLIBRARIES += tests/store/libfolder.la
check_PROGRAMS += $(folder_suites)
TESTS += $(folder_suites)
conformance_suites += tests/store/pages
fake_cuda_suites += tests/store/pages
endif

tests_store_libfolder_la_SOURCES = tests/store/folder_rig.c tests/store/folder_rig.h

folder_libraries = tests/store/libfolder.la $(cache_libraries)
tests_store_pages_LDADD = $(folder_libraries)

# Redis or Valkey
redis_suites = tests/store/redis_cluster tests/store/redis_faults tests/store/redis_pages

if HAVE_CMOCKA
if HAVE_HIREDIS
check_LTLIBRARIES += tests/store/libredis.la
check_PROGRAMS += $(redis_suites)
TESTS += $(redis_suites)
fake_cuda_suites += tests/store/redis_pages
endif
endif

tests_store_libredis_la_SOURCES = tests/store/redis_rig.c tests/store/redis_rig.h

redis_libraries = tests/store/libredis.la $(folder_libraries) $(HIREDIS_LIBS)
tests_store_redis_cluster_LDADD = $(redis_libraries)
tests_store_redis_faults_LDADD = $(redis_libraries)
tests_store_redis_pages_LDADD = $(redis_libraries)
