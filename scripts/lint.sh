# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: the static checks. Each runs at the top of the tree, and fails if it finds anything.

lint_files=()

# Runs a command on the files whose names match $1, if there are any.
on_files() {
	local pattern=$1

	shift
	printf '%s\n' "${lint_files[@]}" | { grep -E "$pattern" || true; } | xargs -r -d '\n' "$@"
}

# The compiler's flags, for use in the build folder, with every target's own -D and -I.
read_compile_flags() {
	# shellcheck disable=SC2016
	local value all='$(foreach v,$(filter %_CPPFLAGS %_CFLAGS,$(.VARIABLES)),$($v))'

	# Make would cut the absolute SOURCE_ROOT at a space.
	all="\$(filter-out -DSOURCE_ROOT=%,\$(filter -D% -I%,$all))"
	# shellcheck disable=SC2016
	value=$(make_value '$(DEFS) -I. $(AM_CPPFLAGS) $(AM_CFLAGS) '"$all")
	eval "compile_flags=($value)"
	compile_flags+=(-DSOURCE_ROOT='".."' -isystem "$(python_headers)")
}

# Release 14 is the reference. Later ones lay some code out differently, and know more checks.
llvm_tool() {
	command -v "$1-14" || echo "$1"
}

check_format() {
	on_files '\.([ch]|cu)$' "$(llvm_tool clang-format)" --dry-run --Werror
}

check_includes() {
	on_files '\.([ch]|cu)$' awk -f scripts/check-includes.awk
}

check_licences() {
	local bare

	bare=$(on_files '(\.(c|cu|h|sh|awk|mk|am|ac|map|py)|^dev|^\.ci/run)$' \
		grep -L 'SPDX-License-Identifier: MIT')
	[[ -z $bare ]] || { printf 'no SPDX line in:\n%s\n' "$bare" && return 1; }
}

check_shell() {
	on_files '(\.sh|^tools/completion/.*|^dev|^\.ci/run)$' shellcheck --external-sources --source-path=SCRIPTDIR
}

# A PTX file stands for its source, so that one with none is found.
check_ptx() {
	printf '%s\n' "${lint_files[@]}" | sed -nE 's/\.(cu|ptx)$/.cu/p' | sort -u |
		xargs -r -d '\n' scripts/ptx.sh check
}

# Some of gcc's warnings need the optimiser.
check_warnings() {
	on_files '\.c$' -P "$jobs" -I '{}' env -C "$build" \
		gcc "${compile_flags[@]}" -O2 -Werror -S -o /dev/null '../{}'
}

# At its default depth the analyser alone would take a third of the time that CI has.
check_tidy() {
	on_files '\.c$' -P "$jobs" -I '{}' env -C "$build" \
		"$(llvm_tool clang-tidy)" --quiet '../{}' -- "${compile_flags[@]}" -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang "max-nodes=${ANALYSER_NODES:-20000}"
}

check_public_headers() {
	local pattern='^lib/include/.*\.h$'
	local flags=(-Ilib/include -Wall -Wextra -pedantic -Werror -fsyntax-only)

	on_files "$pattern" -I '{}' gcc -std=c99 "${flags[@]}" -x c '{}' &&
		on_files "$pattern" -I '{}' g++ -std=c++11 "${flags[@]}" -x c++ '{}'
}

declared_symbols() {
	gcc -E -P -Ilib/include -x c lib/include/vramp/vramp.h | tr '\n;' ' \n' |
		sed -nE 's/.*visibility\("default"\)\)\)[^(]*\b(vramp_\w+) *\(.*/\1/p' | sort
}

listed_symbols() {
	sed -nE 's/^\s*(\w+);$/\1/p' lib/libvramp.map | sort
}

exported_symbols() {
	nm -D --defined-only "$build/lib/.libs/libvramp.so" |
		awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort
}

check_exports() {
	local header status=0

	for header in lib/include/vramp/*.h; do
		[[ $header == */vramp.h ]] ||
			grep -q "<${header#lib/include/}>" lib/include/vramp/vramp.h ||
			{ echo "$header: vramp.h does not include it" && status=1; }
	done
	(make_tree lib/libvramp.la) || return
	diff -U0 --label headers --label lib/libvramp.map <(declared_symbols) <(listed_symbols) ||
		status=1
	diff -U0 --label headers --label libvramp.so <(declared_symbols) <(exported_symbols) ||
		status=1
	return "$status"
}

# The sources come from make, since the build folder keeps the objects of removed ones.
check_calls() {
	local sources

	# shellcheck disable=SC2016
	read -ra sources <<<"$(make_value '$(library_objects:.lo=.c)')"
	((${#sources[@]})) || { echo "make names no object of the library" && return 1; }
	printf '%s\n' "${sources[@]}" | grep -Fxf <(printf '%s\n' "${lint_files[@]}") >/dev/null ||
		return 0
	(make_tree lib/libvramp.la) || return
	printf '%s\n' "${lint_files[@]}" | scripts/check-calls.py "$build" "${sources[@]}"
}

# Lists the files of git's that are in the folders given, or in the tree, and the files given.
list_files() {
	local path

	for path in "${@:-$root}"; do
		[[ -e $path ]] || die "there is no file '$path'"
		git -C "$root" ls-files --cached --others --exclude-standard -- "$(realpath "$path")"
	done | sort -u | while read -r path; do
		[[ ! -f $root/$path ]] || echo "$path"
	done
}

lint() {
	local check files failed=() compile_flags
	local checks=(format includes licences shell ptx public_headers warnings tidy calls)

	files=$(list_files "$@")
	[[ $files ]] || die "there is nothing to check: git ignores those files, or this is no checkout"
	mapfile -t lint_files <<<"$files"
	[[ $files != *lib/libvramp.map* ]] || checks+=(exports)
	read_compile_flags
	cd "$root" || exit
	for check in "${checks[@]}"; do
		"check_$check" || failed+=("$check")
	done
	((!${#failed[@]})) || die "these checks failed: ${failed[*]}"
	say "${#lint_files[@]} files passed: ${checks[*]}"
}
