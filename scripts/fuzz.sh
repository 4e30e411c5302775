# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154
# Part of ./dev: long runs of the targets in tests/fuzz/, guided by coverage.

fuzzer=tests/fuzz/guided

# Debian 12 and later pack clang's run-time libraries apart, under the release's number.
libfuzzer_archive() {
	local archive release

	release=$(clang -dumpversion)
	archive=$(clang -print-file-name="libclang_rt.fuzzer_no_main-$(uname -m).a")
	[[ -f $archive ]] || install_packages "libclang-rt-${release%%.*}-dev"
	clang -print-file-name="${archive##*/}"
}

build_fuzzer() {
	local checks='-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all' archive

	archive=$(libfuzzer_archive)
	build=$root/build-fuzz
	configure_flags=(CC=clang --without-cuda --without-drm --without-hiredis --enable-checks
		"CFLAGS=-O1 -g -fno-omit-frame-pointer $checks")
	configure_tree never
	make_tree "$fuzzer" "LIBFUZZER_LIBS=$archive -lstdc++"
}

# fuzz_target SECONDS TARGET: the corpus stays in the build folder, so a later run goes on from it.
fuzz_target() {
	local folder=$build/fuzz/$2 scratch status=0 TIMEFORMAT="$2: %0R s, with %0U s of user time and %0S s of system time"

	mkdir -p "$folder/corpus"
	env -C "$folder/corpus" "$root/tests/fuzz/seeds.sh" "$2" || return
	# A store's flushes cost nothing in memory.
	scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
	time UBSAN_OPTIONS=print_stacktrace=1 TMPDIR=$scratch env -C "$scratch" "$build/$fuzzer" "$2" \
		-max_total_time="$1" -max_len=4096 -timeout=60 -malloc_limit_mb=256 \
		-print_final_stats=1 -artifact_prefix="$folder/" "$folder/corpus" \
		&>"$folder/log" || status=1
	rm -r "$scratch"
	sed -n "s/^stat::number_of_executed_units: *\(.*\)/$2: \1 inputs/p" "$folder/log"
	((status == 0)) || grep -v '^#[0-9]*	' "$folder/log" | tail -n 100
	return "$status"
}

# fuzz SECONDS [TARGET...]
fuzz() {
	local targets=("${@:2}") target all failed=()

	all=$(sed -n 's/^TARGET(\(.*\))$/\1/p' "$root/tests/fuzz/targets.h" | xargs)
	((${#targets[@]})) || read -ra targets <<<"$all"
	for target in "${targets[@]}"; do
		[[ " $all " == *" $target "* ]] || usage_error "'$target' is not one of: $all"
	done
	build_fuzzer
	for target in "${targets[@]}"; do
		fuzz_target "$1" "$target" || failed+=("$target")
	done
	((!${#failed[@]})) || die "these found a fault: ${failed[*]}; the inputs are in ${build##*/}/fuzz/"
}
