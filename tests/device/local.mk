# SPDX-License-Identifier: MIT

device_test_libraries = tests/device/librig.la tests/support/libsupport.la lib/libinternal.la \
	$(CMOCKA_LIBS)

if HAVE_CMOCKA
check_LTLIBRARIES += tests/device/librig.la
check_PROGRAMS += tests/device/conformance
TESTS += tests/device/conformance
conformance_suites += tests/device/conformance
fake_cuda_suites += tests/device/conformance
endif

tests_device_librig_la_SOURCES = tests/device/rig.c tests/device/rig.h
tests_device_conformance_LDADD = $(device_test_libraries)
