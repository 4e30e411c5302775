#!/bin/bash
# SPDX-License-Identifier: MIT
# Text as editors and spreadsheets save it gives what the clean file gives.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/lib.sh"

# Each is a script for sed.
declare -A forms=(
	[crlf]='s/$/\r/'
	[bom]='1s/^/\xef\xbb\xbf/'
	[blank_rows]='1s/^/\n/; G'
	[padded]='s/,/ , /g; s/.*/ & /'
	[semicolons]='s/,/;/g'
	[tabs]='s/,/\t/g'
	[quotes]='s/[^,]\+/"&"/g'
	[capitals]='1s/.*/\U&/'
	[title]='1i Memory of run 7\nExported on Monday, 3 May\n'
	[hint]='1i sep=,'
	[all]='1s/.*/\U&/; s/[^,]\+/"&"/g; s/,/;/g; s/$/\r\n;;\r/; 1s/^/\xef\xbb\xbfRun 7;;\r\n/'
)
json_forms=(crlf bom blank_rows padded)

# same_in "FORM..." FILTER ARGUMENT...: the command gives one report for ./clean in each form.
same_in() {
	local form
	cp clean saved
	succeeds "${@:3}" saved --json
	json "$2"
	mv out wanted
	for form in $1; do
		sed "${forms[$form]}" clean >saved
		succeeds "${@:3}" saved --json
		cmp out wanted || fail "it differs with $form"
	done
}

# replays "FORM..." LINE...: the pages are A B A C A B.
replays() {
	printf '%s\n' "${@:2}" >clean
	same_in "$1" '.requests == 6, .unique == 3, .results[0].hits == 2' \
		replay --budget-pages 2 --policy lru
}

test_a_table_of_buffers() {
	printf '%s\n' id,lower,upper,size a,0,2,100 b,1,3,80 c,2,4,60 >clean
	same_in "${!forms[*]}" '.buffers == 3, .arena_bytes == 180' plan
}

test_tables_of_requests() {
	replays "${!forms[*]}" key,size a,256 b,512 a,256 c,1024 a,256 b,512
	replays "${!forms[*]}" layer,expert 0,7 1,7 0,7 1,8 0,7 1,7
}

test_tables_of_one_column() {
	replays "${!forms[*]}" id 1 2 1 3 1 2
	replays "${!forms[*]}" key a b a 'c d' a b
}

test_lists_without_a_header() {
	replays "${json_forms[*]} quotes title hint" 1 2 1 3 1 2
	replays "${json_forms[*]} quotes hint title" a b a c a b
	has err "line 1: skipping 'Memory of run 7' and 1 more as titles"
}

test_a_title_of_one_word_above_names_is_ambiguous() {
	printf '%s\n' Monday key a b >saved
	fails "line 2: 'key' may be a page, or the header" replay saved --budget-pages 2
	succeeds replay saved --budget-pages 2 --format names --json
	json '.requests == 4'
}

test_a_name_of_two_lines_is_not_two_names() {
	fails "line 2: a quote is not closed" replay <(printf 'key\n"a\nb"\n') --budget-pages 2
}

test_json() {
	replays "${json_forms[*]}" '{"hash_ids": [0, 1]}' '{"hash_ids": [0, 2]}' '{"hash_ids": [0, 1]}'
	jq -n '{inputs: [{name: "w", bytes: 512, page: true}], outputs: [],
		nodes: [{op: "f", inputs: ["w"]}]}' >clean
	same_in "${json_forms[*]}" '.resident_bytes == 512' plan
}

test_an_index_of_shards() {
	local form index=model/model.safetensors.index.json
	succeeds sample model --size 1M --shards 2 --layers 2
	cp "$index" clean
	for form in "${json_forms[@]}"; do
		sed "${forms[$form]}" clean >"$index"
		succeeds stream "$index" --device host --budget 100% --json
		json '.tensors == 8'
	done
}

test_an_exponent_is_taken_only_with_every_digit() {
	local size
	printf '%s\n' '# id,lower,upper,size' a,-1.000000e+00,2E+00,3.201000000000000000e+03 >saved
	succeeds plan saved -o -
	has out a,-1,2,3201,0
	for size in 3.2E+03 3.2015e+03 1.0000000000000000e+16; do
		fails "'$size' has an exponent" plan <(printf '%s\n' id,lower,upper,size "a,0,1,$size")
	done
	replays "" key,size 1.0e+01,1 b,1 1.0e+01,1 c,1 1.0e+01,1 b,1
}

run_tests "$@"
