# SPDX-License-Identifier: MIT

device_test_libraries = tests/device/librig.la tests/support/libsupport.la lib/libinternal.la \
	$(CMOCKA_LIBS)

if HAVE_CMOCKA
check_LTLIBRARIES += tests/device/librig.la
check_PROGRAMS += tests/device/conformance tests/device/host tests/device/presence
TESTS += tests/device/conformance tests/device/host tests/device/presence
conformance_suites += tests/device/conformance
fake_cuda_suites += tests/device/conformance
if HAVE_CUDA
check_PROGRAMS += tests/device/cuda tests/device/failures tests/device/symbols
TESTS += tests/device/gpu.sh tests/device/symbols
conformance_suites += tests/device/symbols
fake_cuda_suites += tests/device/cuda tests/device/failures tests/device/symbols
endif
endif

AM_TESTS_ENVIRONMENT += VRAMP_CONFORMANCE_SUITES='$(conformance_suites)'; \
	export VRAMP_CONFORMANCE_SUITES;
EXTRA_DIST += tests/device/gpu.sh

tests_device_librig_la_SOURCES = tests/device/rig.c tests/device/rig.h
tests_device_conformance_LDADD = $(device_test_libraries)
tests_device_cuda_LDADD = $(device_test_libraries) tests/fake-cuda/libcuda.la
tests_device_failures_LDADD = $(device_test_libraries) tests/fake-cuda/libcuda.la
tests_device_host_LDADD = $(device_test_libraries)
tests_device_presence_LDADD = $(device_test_libraries)
tests_device_symbols_LDADD = $(device_test_libraries)
