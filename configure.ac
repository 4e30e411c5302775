# SPDX-License-Identifier: MIT
AC_PREREQ([2.69])
AC_INIT([vramp], [0.1.0])

# current:revision:age of libvramp, which moves apart from the release number.
AC_SUBST([ABI_VERSION], [0:0:0])

AC_CONFIG_SRCDIR([lib/libvramp.map])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax -Wall])
AM_SILENT_RULES([yes])
m4_pattern_forbid([^PKG_CHECK], [pkg-config is needed to build vramp])

AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([disable-static])

PKG_CHECK_MODULES([URING], [liburing >= 2.1])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8.0])
PKG_CHECK_MODULES([NUMA], [numa])
PKG_CHECK_MODULES([SMARTCOLS], [smartcols >= 2.33])
AC_SEARCH_LIBS([dlopen], [dl])

AC_CHECK_LIB([csv], [csv_parse], [AC_SUBST([CSV_LIBS], [-lcsv])],
	[AC_MSG_ERROR([libcsv is needed for the vramp command])])

PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3])
AC_PATH_PROG([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is needed for the vramp command])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_WITH([hiredis],
	[AS_HELP_STRING([--without-hiredis], [leave out stores on Redis or Valkey @<:@default: check@:>@])],
	[], [with_hiredis=check])
have_hiredis=no
AS_IF([test "$with_hiredis" != no], [
	PKG_CHECK_MODULES([HIREDIS], [hiredis >= 0.14], [
		have_hiredis=yes
		AC_DEFINE([HAVE_HIREDIS], [1], [Build the store on Redis or Valkey])
	], [
		AS_IF([test "$with_hiredis" != check], [AC_MSG_ERROR([hiredis 0.14 or later is not installed])])
	])
])
AS_IF([test "$have_hiredis" = yes], [
	PKG_CHECK_MODULES([OPENSSL], [libssl >= 3.0 libcrypto >= 3.0], [],
		[AC_MSG_ERROR([the shared store needs OpenSSL 3; install it, or pass --without-hiredis])])
])
AM_CONDITIONAL([HAVE_HIREDIS], [test "$have_hiredis" = yes])
AS_IF([test "$have_hiredis" = no], [have_hiredis="no, since hiredis is left out"])

# Only the headers are needed: libcuda.so.1 is opened at run time, and may be older than they are.
AC_ARG_WITH([cuda],
	[AS_HELP_STRING([--with-cuda=DIR], [the folder of CUDA 13's cuda.h @<:@default: search@:>@])],
	[], [with_cuda=check])
AS_CASE([$with_cuda],
	[no], [cuda_folders=],
	[yes|check], [cuda_folders="${CUDA_HOME:+$CUDA_HOME/include} /usr/local/cuda/include /usr/include"],
	[cuda_folders=$with_cuda])
have_cuda=no
for folder in $cuda_folders; do
	AS_IF([grep -qs PFN_cuMemcpyBatchAsync_v13000 "$folder/cudaTypedefs.h"],
		[have_cuda=$folder; break])
done
AS_IF([test "$have_cuda" != no], [
	AC_DEFINE([HAVE_CUDA], [1], [Build the CUDA back end])
	# Ahead of an older toolkit in /usr/include, whose own place in the search must not change.
	AS_IF([test "$have_cuda" != /usr/include], [AC_SUBST([CUDA_CFLAGS], ["-isystem $have_cuda"])])
], [test "$with_cuda" != no && test "$with_cuda" != check], [
	AC_MSG_ERROR([the headers of CUDA 13 or later are not in: $cuda_folders])
])
AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" != no])

AC_ARG_WITH([drm],
	[AS_HELP_STRING([--without-drm], [leave out the DRM back end @<:@default: build it if libdrm is found@:>@])],
	[], [with_drm=check])
have_drm="no, left out on request"
AS_IF([test "$with_drm" != no], [
	PKG_CHECK_MODULES([DRM], [libdrm >= 2.4.101], [have_drm=yes], [
		AS_IF([test "$with_drm" != check], [AC_MSG_ERROR([--with-drm needs libdrm])])
		have_drm="no, left out: libdrm is not installed"
	])
])
AM_CONDITIONAL([HAVE_DRM], [test "$have_drm" = yes])

AC_ARG_ENABLE([checks],
	[AS_HELP_STRING([--enable-checks], [check the cache's invariants after each call, which is slow])])
AS_IF([test "$enable_checks" = yes], [AC_DEFINE([VRAMP_CHECKED], [1], [Check invariants])])
AM_CONDITIONAL([CHECKED], [test "$enable_checks" = yes])

AC_CHECK_PROG([SCDOC], [scdoc], [scdoc])
AM_CONDITIONAL([HAVE_SCDOC], [test -n "$SCDOC"])
AS_IF([test -n "$SCDOC"], [have_manual=yes], [have_manual="no, left out: scdoc is not installed"])
AS_IF([test "$have_cmocka" = no], [have_cmocka="no, left out: CMocka is not installed"])
AS_IF([test "$with_cuda" = no], [have_cuda="no, left out on request"],
	[test "$have_cuda" = no], [have_cuda="no, left out: CUDA 13's cuda.h was not found"])

AC_CONFIG_FILES([Makefile lib/vramp.pc])
AC_OUTPUT

AC_MSG_NOTICE([vramp $VERSION
	CUDA headers:  $have_cuda
	DRM back end:  $have_drm
	shared store:  $have_hiredis
	man pages:     $have_manual
	test suites:   $have_cmocka])
