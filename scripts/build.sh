# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: configuring and making a variant of the tree.

jobs=$(nproc)
variant=
build=$root/build
configure_flags=()

is_variant() {
	[[ $1 == asan || $1 == tsan || $1 == nocuda ]]
}

select_variant() {
	local debug='-O1 -g -fno-omit-frame-pointer'

	# A report needs only line numbers, and the rest takes over a quarter of the compiler's time.
	[[ ! ${CI-} ]] || debug+=' -g1'
	case $1 in
	"") return ;;
	asan) configure_flags=("CFLAGS=$debug -fsanitize=address,undefined -fno-sanitize-recover=all") ;;
	tsan) configure_flags=("CFLAGS=$debug -fsanitize=thread") ;;
	nocuda) configure_flags=(--without-cuda --without-drm "CFLAGS=-O0 -Werror=implicit-function-declaration") ;;
	*) usage_error "there is no variant '$1'" ;;
	esac
	[[ $1 == nocuda ]] || configure_flags+=(--enable-checks)
	variant=$1
	build=$root/build-$1
}

# Automake refuses a source path that holds a space, so paths given to configure are relative.
# Libtool runs for each object, and starts much faster in dash than in bash.
run_configure() {
	mkdir -p "$build"
	quietly env -C "$build" "CONFIG_SHELL=${CONFIG_SHELL:-$(command -v dash || echo "$BASH")}" \
		../configure "${configure_flags[@]}" "$@" || die "configure failed"
}

is_configured_with() {
	grep -qs "^$1_TRUE=''" "$build/config.log"
}

# Whether CMocka or scdoc was installed after the build folder was configured.
has_new_tools() {
	{ ! is_configured_with HAVE_CMOCKA && pkg-config --exists cmocka; } ||
		{ ! is_configured_with HAVE_SCDOC && command -v scdoc >/dev/null; }
}

# $1 says when to fetch CUDA's headers if the machine has none: "always", "if-driver" or "never".
configure_tree() {
	if [[ ! -f $root/configure || ! -f $root/Makefile.in ]]; then
		quietly env -C "$root" autoreconf --install || die "autoreconf failed"
	fi
	if [[ ! -f $build/Makefile ]]; then
		say "configuring ${build##*/}/"
		run_configure
	elif has_new_tools; then
		say "configuring ${build##*/}/ again, with its earlier flags"
		quietly env -C "$build" sh -c './config.status --recheck && ./config.status' ||
			die "configure failed"
	fi

	if [[ $1 == never || $variant == nocuda ]] || is_configured_with HAVE_CUDA; then
		return
	elif [[ $1 == if-driver ]] && ! has_nvidia_driver; then
		say "no NVIDIA driver or CUDA 13 toolkit here: building without CUDA"
	elif fetch_cuda_headers; then
		run_configure "--with-cuda=../$cuda_headers"
	elif [[ ${CI-} ]]; then
		die "cuda.h could not be fetched, and CI must test the CUDA back end"
	else
		say "cuda.h could not be fetched: building without CUDA; set CUDA_HOME to CUDA 13," \
			"remove ${build##*/}/ and try again"
	fi
}

# Only warnings and errors are shown.
make_tree() {
	say "building in ${build##*/}/"
	make -s -j "$jobs" -C "$build" --no-print-directory LIBTOOLFLAGS=--silent "$@" >/dev/null ||
		die "the build failed"
}

# Until ldconfig has run, the loader does not find a new library in /usr/local/lib.
install_tree() {
	local prefix

	# shellcheck disable=SC2016
	prefix=$(make_value '$(prefix)')
	{ quietly as_root make -C "$build" install && as_root /sbin/ldconfig; } ||
		die "installing failed; as root, run: make -C $build install && ldconfig"
	say "installed in $prefix; to undo it, as root: make -C $build uninstall"
}

# Prints the value of an expression in the Makefile's terms, such as '$(TESTS)'.
make_value() {
	make -s -C "$build" --no-print-directory Makefile >/dev/null
	make -s -C "$build" --no-print-directory --eval "value: ; \$(info $1)" value
}
