#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Plants one fault at a time in a copy of the tree, and expects ./dev lint to blame the right check.
# The copy's path holds a space, which tries that too.
set -euo pipefail

copy=$(mktemp -d -t 'vramp lint XXXXXX')
trap 'rm -rf "$copy"' EXIT
cd "$(dirname "$0")/.."
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$copy"
cd "$copy"
git init -q
export CFLAGS=-O0

c='// SPDX-License-Identifier: MIT'
h='/* SPDX-License-Identifier: MIT */'

# blames CHECK TEXT FILE: linting the file fails that check alone, and says the text.
blames() {
	local output

	if output=$(./dev lint "$3" 2>&1) ||
		[[ $output != *"these checks failed: $1" || $output != *"$2"* ]]; then
		printf '%s\nthe fault in %s did not fail "%s" with "%s"\n' "$output" "$3" "$1" "$2"
		exit 1
	fi
	echo "$1 finds: $2"
}

# plant CHECK TEXT FILE LINE...
plant() {
	mkdir -p "${3%/*}"
	printf '%s\n' "${@:4}" >"$3"
	blames "$1" "$2" "$3"
	rm "$3"
}

plant format clang-format-violations tools/fault.h "$h" 'int  spaced;'
plant licences 'no SPDX line' tools/fault.h 'int bare;'
# shellcheck disable=SC2016
plant shell SC2086 scripts/fault.sh '#!/bin/sh' "# ${c#// }" 'rm $1'
plant includes 'core may not' lib/core/fault.h "$h" '#include "drv/device.h"'
plant includes 'tools may not' tools/fault.h "$h" '#include "base/error.h"'
plant includes 'plan only computes' lib/plan/fault.h "$h" '#include <pthread.h>'
plant includes 'from the top' lib/base/fault.h "$h" '#include "../core/tier.h"'
plant includes 'no rule for' lib/fault/fault.h "$h"
plant public_headers size_t lib/include/vramp/fault.h "$h" 'size_t alone(void);'
plant public_headers C99 lib/include/vramp/fault.h "$h" 'struct c11 {' '	union {' \
	'		int unnamed;' '	};' '};'
plant public_headers class lib/include/vramp/fault.h "$h" 'int only_c(int class);'
plant warnings old-style-declaration lib/base/fault.c "$c" 'int extern late;'
plant tidy macro-parentheses tests/fault.c "$c" '#define TWICE(x) 2 * x'
plant tidy macro-parentheses lib/base/fault.c "$c" '#define TWICE(x) 2 * x'

# spoil TEXT FILE SED-SCRIPT: the kernel's PTX is refused once the file is edited so.
spoil() {
	cp "$2" saved
	sed -i "$3" "$2"
	blames ptx "$1" tests/gpu/copy.ptx
	mv saved "$2"
}

plant ptx 'has no PTX' tests/fault.cu "$c"
plant ptx 'has no source' tests/fault.ptx '.version 8.0'
NVCC='' spoil 'other sources' tests/gpu/copy.cu 's/8 \* first/16 * first/'
NVCC='' spoil 'other sources' tests/gpu/copy.h 's/uint32_t go/uint64_t go/'
if [[ $(scripts/ptx.sh check) == *'there is no nvcc'* ]]; then
	echo "skipped: there is no nvcc to find a fault in the PTX itself"
else
	scripts/ptx.sh write
	spoil 'not what nvcc makes' tests/gpu/copy.ptx '/membar/d'
	# As if another release had made it.
	spoil 'not what nvcc makes' tests/gpu/copy.ptx '/Compiler/d; s/^.target .*/.target sm_75/'
	spoil ptxas tests/gpu/copy.ptx '/Compiler/d; s/ret;/nanosleep.u32 1; ret;/'
fi

# add_caller FILE CALLEE: a new source of the library, with one function that is named after it.
add_caller() {
	local name

	name=$(basename "$1" .c)
	mkdir -p "${1%/*}"
	printf '%s\n' "$c" "int $name(void);" "int $2(void);" '' "int $name(void)" '{' \
		"	return $2();" '}' >"$1"
	echo "library_sources += $1" >>lib/base/local.mk
}

for i in 0 1 2 3; do add_caller "drv/four$i.c" "four$(((i + 1) % 4))"; done
for i in 0 1 2; do add_caller "drv/three$i.c" "three$(((i + 1) % 3))"; done
add_caller lib/cache/api/far_down.c to_observe
add_caller lib/cache/state/to_observe.c watches
add_caller lib/cache/observe/watches.c three0
add_caller lib/cache/transfer/goes_up.c far_down
add_caller lib/cache/observe/changes.c goes_up
add_caller lib/cache/astray.c three0
blames calls 'in a cycle: drv/four0.c drv/four1.c drv/four2.c drv/four3.c' drv/four2.c
blames calls 'closed where drv/four3.c calls drv/four0.c: four0' drv/four0.c
blames calls 'transfer may not call api' lib/cache/transfer/goes_up.c
blames calls 'observe may not call transfer' lib/cache/observe/changes.c
blames calls "none of the cache's layers" lib/cache/astray.c
./dev lint drv/three0.c lib/cache/state/to_observe.c
# Its object stays in the build folder.
sed -i /four3/d lib/base/local.mk
echo 'int four3(void); int four3(void) { return 0; }' >>lib/base/keys.c
./dev lint drv/four0.c

sed -i 's/vramp_version;/vramp_renamed;/' lib/libvramp.map
blames exports +vramp_renamed lib/libvramp.map
blames exports '+++ libvramp.so' lib/libvramp.map
