#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# abi.sh check|record LIBRARY INCLUDE_FOLDER BASELINE_FOLDER
# Compares a library that has debugging data, and its headers' constants, with a baseline.
set -euo pipefail
export LC_ALL=C

action=$1 library=$2 include=$3 baseline=$4
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# abidw tells a private header by its file name alone, and some share theirs with a public one. So
# this makes sure that each handle's struct is opaque.
hide_handles() {
	local handles

	handles=$(sed -nE 's/^struct (vramp_\w+);.*/\1/p' "$include"/vramp/*.h | paste -sd '|')
	sed -E "/<class-decl name='($handles)' size-in-bits/,/<\/class-decl>/{
		/<class-decl /!d
		s/ size-in-bits='[0-9]+'//
		s/ (id='\w+')>/ is-declaration-only='yes' \1\/>/
	}"
}

describe_library() {
	abidw --headers-dir "$include" --drop-private-types --exported-interfaces-only \
		--drop-undefined-syms --no-architecture --no-corpus-path --no-comp-dir-path \
		--no-elf-needed --no-show-locs --short-locs --type-id-style hash "$library" | hide_handles
}

# Flags travel as plain integers, so the library's types say nothing of their values.
describe_constants() {
	{
		printf '#include <stdio.h>\n#include <vramp/vramp.h>\nint main(void) {\n'
		{
			gcc -E -P -I"$include" "$include/vramp/vramp.h" | grep -oE '\bVRAMP_\w+'
			gcc -E -dM -I"$include" "$include/vramp/vramp.h" |
				sed -nE 's/^#define (VRAMP_\w+) [^"_].*/\1/p'
		} | sort -u | sed 's/.*/printf("& %lld\\n", (long long)&);/'
		echo '}'
	} | gcc -I"$include" -x c - -o "$scratch/print"
	"$scratch/print" | sort
}

describe_library >"$scratch/libvramp.xml"
describe_constants >"$scratch/constants.txt"
if ! grep -q "<class-decl name='vramp_key' size" "$scratch/libvramp.xml"; then
	echo "$library has no debugging data: build it with -g" >&2
	exit 1
fi

if [[ $action == record ]]; then
	cp "$scratch"/{libvramp.xml,constants.txt} "$baseline"
	exit
fi

status=0
awk -f "$(dirname "$0")/abi-trim.awk" {"$baseline","$scratch"}/libvramp.xml >"$scratch/trimmed.xml"
abidiff --no-added-syms --no-default-suppression "$baseline/libvramp.xml" "$scratch/trimmed.xml" ||
	status=1
! comm -23 {"$baseline","$scratch"}/constants.txt | sed 's/^/changed or removed: /' | grep . ||
	status=1
((!status)) || echo "the ABI is broken: see 'Compatibility' in doc/integration.md" >&2
exit "$status"
