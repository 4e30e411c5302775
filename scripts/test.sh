# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: running the suites, and counting their cases.

# ThreadSanitizer is slow, and has nothing to find in code that runs on one thread.
not_under_tsan='^tests/(core|fuzz|limits|model|packing|peak|plan|policy)/'
not_under_tsan+='|^tests/command/(packing|plan|replay-formats|saved-text)\.sh$'
# These count bytes over many shapes, on paths that tests/cache/order takes too.
not_under_tsan+='|^tests/cache/(dense|repeats-on-fake-cuda)$'
# These add processes that are killed, or timing, to the paths of other suites.
not_under_tsan+='|^tests/store/crash$|^tests/command/bench\.sh(-on-fake-cuda)?$'
# Its twin on the fake driver takes the same paths, and more.
not_under_tsan+='|^tests/cache/levels$'

# A suite is named as in TESTS, or by any part of that name.
select_suites() {
	local word all

	# shellcheck disable=SC2016
	all=$(make_value '$(TESTS)' | tr -s ' ' '\n')
	[[ $variant != tsan || $# != 0 ]] || all=$(grep -vE "$not_under_tsan" <<<"$all")
	for word in "${@:-}"; do
		grep -F -- "$word" <<<"$all" || die "no suite's name holds '$word'"
	done
}

# A program needs only itself, and the command's scripts need no suite. Other scripts may run any.
build_suites() {
	local suite targets=() helpers=

	for suite; do
		case ${suite%-on-fake-cuda} in
		tests/command/*.sh) helpers=yes ;;
		*.sh) make_tree check TESTS= && return ;;
		*) targets+=("${suite%-on-fake-cuda}") ;;
		esac
	done
	# shellcheck disable=SC2016
	[[ ! $helpers ]] || read -ra targets <<<"${targets[*]} all $(make_value '$(command_helpers)')"
	[[ $* != *-on-fake-cuda* && ! $helpers ]] || ! is_configured_with HAVE_CUDA ||
		targets+=(tests/fake-cuda/libcuda.la)
	make_tree "${targets[@]}"
}

run_suites() {
	local suites status=0 launcher=() logs

	suites=$(select_suites "$@" | sort -u | xargs)
	# shellcheck disable=SC2086
	build_suites $suites
	[[ $suites != *drm/guest.sh* ]] || prepare_guest
	# Older sanitizer runtimes cannot start under the wide address randomisation of new kernels.
	if [[ $variant == ?san ]] && setarch -R true 2>/dev/null; then
		launcher=(setarch -R)
	fi
	find "$build" -name '*.trs' -delete
	UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS-} "${launcher[@]}" \
		make -s -j "$jobs" -C "$build" --no-print-directory check-TESTS "TESTS=$suites" \
		check_PROGRAMS= check_LTLIBRARIES= |
		grep --line-buffered -E '^(PASS|SKIP|FAIL|XPASS|XFAIL|ERROR):' || status=1

	mapfile -t logs < <(find "$build" -name '*.trs' | sed 's/trs$/log/' | sort)
	((${#logs[@]})) || die "no suite ran"
	awk -f "$root/scripts/count-tests.awk" "${logs[@]}" || status=1
	return "$status"
}
