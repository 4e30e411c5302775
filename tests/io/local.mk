# SPDX-License-Identifier: MIT

io_suites = tests/io/extents tests/io/files tests/io/mover tests/io/overwrites tests/io/pacing \
	tests/io/pipeline tests/io/refusals tests/io/scratch

if HAVE_CMOCKA
check_LTLIBRARIES += tests/io/librig.la
check_PROGRAMS += $(io_suites)
TESTS += $(io_suites)
conformance_suites += tests/io/extents tests/io/mover
check_PROGRAMS += tests/io/overlap
fake_cuda_suites += tests/io/extents tests/io/mover tests/io/overlap tests/io/pipeline
endif

tests_io_librig_la_SOURCES = tests/io/rig.c tests/io/rig.h tests/io/source.c tests/io/source.h

io_libraries = tests/io/librig.la tests/support/libsupport.la lib/libinternal.la $(CMOCKA_LIBS)
tests_io_extents_LDADD = $(io_libraries)
tests_io_files_LDADD = $(io_libraries)
tests_io_mover_LDADD = $(io_libraries)
tests_io_overlap_LDADD = $(io_libraries)
tests_io_overlap_LDFLAGS = -Wl,--wrap=threads_backend
tests_io_overwrites_LDADD = tests/model/libfixture.la $(io_libraries)
tests_io_pacing_LDADD = $(io_libraries)
tests_io_pipeline_LDADD = $(io_libraries)
tests_io_refusals_LDADD = $(io_libraries)
tests_io_scratch_LDADD = $(io_libraries)
