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
