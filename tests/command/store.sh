#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# vramp store, on copies of the fixture.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"

fixture=$source_root/tests/store/format-1
key=0000000000000007000000000000000

copy_fixture() {
	cp -r "$fixture" kv
	chmod -R u+w kv
}

# overwrite FILE OFFSET TEXT
overwrite() {
	printf '%b' "$3" | dd of="kv/$1" bs=1 seek="$2" conv=notrunc status=none
}

test_list_gives_each_page_oldest_first() {
	succeeds store list "$fixture"
	has out "Namespace  fixture" "Pages      4" "${key}5         5096"
	succeeds store list --json "$fixture"
	# shellcheck disable=SC2016
	json '.namespace == "fixture", .version == 1, .pages == 4, .page_bytes == 9493,
		.has_writer == false, .file_bytes < .budget_bytes,
		[.list[].bytes] == [1, 4096, 5096, 300], .list[3].key == $key + "0"' --arg key "$key"
}

test_check_passes_a_sound_store_and_changes_nothing() {
	copy_fixture
	succeeds store check kv
	has out "Corrupt    0"
	succeeds store check kv --json
	json '.pages == 4, .corrupt_pages == 0, .torn_pages == 0, .corrupt == []'
	diff -r "$fixture" kv
}

test_check_names_a_corrupt_page() {
	copy_fixture
	overwrite pages $((3 * 4096 + 100)) 'wrong'
	fails "kv has 1 corrupt page;" store check kv
	has out "${key}3: it fails its checksum"
	fails "1 corrupt page" store check kv --json
	# shellcheck disable=SC2016
	json '.pages == 4, .corrupt_pages == 1, [.corrupt[].key] == [$key + "3"]' --arg key "$key"
	succeeds store list kv
}

test_check_counts_damaged_records_and_missing_blocks() {
	copy_fixture
	overwrite index 64 'wrong'
	succeeds store list kv
	has err "1 damaged record"
	truncate -s 0 kv/pages
	fails "4 corrupt pages" store check kv --json
	json '.pages == 3, .corrupt_pages == 4, .damaged_records == 1'
	fails "4 corrupt pages" store check kv
	has out "blocks or records are missing" "Unnamed    1"
}

test_list_says_which_pages_are_kept() {
	succeeds store list "${fixture%1}2"
	has out "Kept       2" "${key}5         5096  kept"
	succeeds store list --json "${fixture%1}2"
	json '.version == 2, .kept_pages == 2, .kept_bytes == 5097, [.list[].kept] == [true, false, true]'
}

test_clear_drops_every_page_and_nothing_else() {
	copy_fixture
	succeeds store clear kv --json
	json '.cleared_pages == 4, .cleared_bytes == 9493, .pages == 0, .namespace == "fixture"'
	[[ ! -s kv/pages ]]
	succeeds store clear kv
	has out "Cleared    0"
	mkdir other
	echo mine >other/pages
	fails "other is not a store" store clear other
	has other/pages mine
}

test_what_is_no_store_is_named() {
	fails "cannot open the store's folder nowhere" store list nowhere
	fails ". is not a store" store check .
	fails "Not a directory" store list "$fixture/index"
	fails "only a store in a folder" store list redis://:secret@localhost
	lacks err secret
	copy_fixture
	overwrite vramp-store 66 'wrong'
	fails "vramp-store is damaged" store check kv
	overwrite vramp-store 12 '\x07'
	fails "format version 7" store list kv
}

test_wrong_usage() {
	misused "list, check or clear" store
	misused "'mend' is not" store mend .
	misused DIR store list
	misused extra store list . extra
	misused --fast store check . --fast
}

run_tests "$@"
