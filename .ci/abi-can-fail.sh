#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Changes a copy of the headers under a library of stubs, and expects the ABI check to tell breaks
# from additions.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# abi ACTION SED_SCRIPT
abi() {
	rm -rf include
	cp -r "$root/lib/include" .
	echo 'struct vramp_cache { int secret; };' >cache.h
	cat >stubs.c <<-'END'
		#include <vramp/vramp.h>
		#include "cache.h"
		int uses(struct vramp_cache *cache) { return cache->secret; }
		int counts(struct vramp_stats *stats) { return !stats; }
		int define(struct vramp_key key, const struct vramp_extent *extents) { return 0; }
	END
	sed -i "$2" stubs.c cache.h include/vramp/*.h
	gcc -g -shared -fPIC -Iinclude stubs.c -o stubs.so || exit
	"$root/scripts/abi.sh" "$1" stubs.so include . >log 2>&1
}

allows() {
	abi check "$2" || { cat log && echo "the ABI check refused $1" && exit 1; }
	echo "allowed: $1"
}

# refuses WHAT TEXT SED_SCRIPT
refuses() {
	if abi check "$3" || ! grep -qF "$2" log; then
		cat log && echo "the ABI check did not refuse $1 with \"$2\"" && exit 1
	fi
	echo "refused: $1"
}

append() {
	echo "/^struct $1 {/,/^};/s/^};/uint64_t appended; };/"
}

abi record ''
allows "a new function, a new flag, and appended fields" "$(append vramp_stats)
	$(append vramp_extent); s/^int counts/int added(void) { return 0; } &/
	s/VRAMP_ACQUIRE_WRITE = 1 << 1,/& VRAMP_ACQUIRE_NEW = 1 << 30,/"
allows "a change behind a handle" 's/int secret;/long first; &/'
refuses "another kind of handle" uses 's/^int uses(.*/int uses(struct vramp_device *d) { return 0; }/'
refuses "a removed function" counts '/^int counts/d'
refuses "a new parameter" define 's/^int define(/&int first, /'
refuses "an inserted field" vramp_stats 's/uint64_t misses_prefetched;/uint64_t inserted; &/'
refuses "a narrowed field beside an appended one" host_hits \
	"$(append vramp_stats); s/uint64_t host_hits;/uint32_t host_hits;/"
refuses "a field appended to a struct with no size" vramp_key "$(append vramp_key)"
refuses "a renumbered flag" VRAMP_ACQUIRE_WRITE 's/\(VRAMP_ACQUIRE_WRITE = 1 << \)1/\130/'
refuses "a changed macro" VRAMP_NO_WAIT 's/VRAMP_NO_WAIT UINT32_MAX/VRAMP_NO_WAIT 0/'
