# SPDX-License-Identifier: MIT

program_suites = tests/program/prepare tests/program/random tests/program/run

if HAVE_CMOCKA
check_PROGRAMS += $(program_suites)
TESTS += $(program_suites)
conformance_suites += tests/program/random tests/program/run
fake_cuda_suites += tests/program/random tests/program/run
endif

if HAVE_CUDA
if HAVE_CMOCKA
check_PROGRAMS += tests/program/graphs
fake_cuda_suites += tests/program/graphs
endif
endif

program_libraries = tests/plan/libgraphs.la $(cache_libraries)
tests_program_graphs_LDADD = tests/gpu/libapp.la $(program_libraries)
tests_program_prepare_LDADD = $(program_libraries)
tests_program_random_LDADD = $(program_libraries)
tests_program_run_LDADD = $(program_libraries)

# The example exits with 1 if its result differs from the plain computation's.
check_PROGRAMS += doc/examples/network
TESTS += doc/examples/network
doc_examples_network_LDADD = lib/libvramp.la
