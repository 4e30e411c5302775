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
	[bars]='s/,/|/g'
	[markdown]='s/,/ | /g; s/.*/| & |/; 1{p; s/[^|]/-/g}'
	[fenced]=$'1i ```csv\n$a ```'
	[boxed]='s/,/ | /g; s/.*/| & |/; 1{h; s/[^|]/-/g; s/|/+/g; p; x; p; x}; '$'$a +-----+'
	[psql]='s/,/ | /g; s/.*/ & /; 1{p; s/[^|]/-/g; s/|/+/g}; '$'$a (6 rows)'
	[quotes]='s/[^,]\+/"&"/g'
	[capitals]='1s/.*/\U&/'
	[title]='1i Memory of run 7\nExported on Monday, 3 May\n'
	[hint]='1i sep=,'
	[all]='1s/.*/\U&/; s/[^,]\+/"&"/g; s/,/;/g; s/$/\r\n;;\r/; 1s/^/\xef\xbb\xbfRun 7;;\r\n/'
)
# For tables of several columns.
declare -A wide_forms=(
	[spaces]='s/,/ /g'
	[aligned]='s/,/   /g; s/^/  /'
	[colons]='s/,/:/g'
	[double_colons]='s/,/::/g'
	[carets]='s/,/^/g'
	[slashes]='s/,/\//g'
	[hashes]='s/,/#/g'
	[hard_spaces]='s/,/\xc2\xa0/g'
	[units]='s/,/\x1f/g'
	[box_drawing]='s/,/│/g'
)
list_forms="${!forms[*]}"
for form in "${!wide_forms[@]}"; do
	forms[$form]=${wide_forms[$form]}
done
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
	replays "$list_forms" id 1 2 1 3 1 2
	replays "$list_forms" key a b a 'c d' a b
	replays "" 'Object ID' 'a 1' 'b 1' 'a 1' 'c 1' 'a 1' 'b 1'
}

test_words_in_a_header() {
	local header
	for header in 'Object ID,Object Size' 'objectId,Size (bytes)' '**page-id**,Size in bytes'; do
		replays "bars markdown aligned" "$header" a,256 b,512 a,256 c,1024 a,256 b,512
		json '.unique_bytes == 1792'
	done
	replays "tabs aligned" 'Layer ID,Expert ID,Expert Bytes' 0,7,9 1,7,5 0,7,9 1,8,5 0,7,9 1,7,5
	json '.format == "route" and .unique_bytes == 19'
	replays "" 'key,Size (KB)' a,1 b,1 a,1 c,1 a,1 b,1
	succeeds replay saved --budget-pages 2
	has err "ignoring the unknown column 'Size (KB)'"
	printf '%s\n' 'Buffer ID,Lower,Upper,Size [bytes]' a,0,2,100 b,1,3,80 >clean
	same_in markdown '.arena_bytes == 180' plan
}

test_columns_by_number() {
	local header rows=('2,5,256' '3,6,512' '4,5,256' '5,7,1024' '6,5,256' '7,6,512')
	for header in '' when,what,length time,key,size; do
		printf '%s\n' ${header:+"$header"} "${rows[@]}" >clean
		same_in "${!forms[*]}" '.requests == 6, .unique == 3, .unique_bytes == 1792' \
			replay --budget-pages 2 --policy lru --key-column 2 --size-column 3
	done
	fails "no column 4: they count from 1 to 3" replay clean --budget-pages 2 --key-column 4
	fails "no column 0" replay clean --budget-pages 2 --key-column 0
}

# Seeded tables of any width, separator and kind of key, with a header or none.
test_any_table_gives_its_own_counts() {
	local round header place separators=(',' ';' $'\t' '|' ' ' ':' '~')
	RANDOM=12
	for ((round = 0; round < 42; round++)); do
		header=$((RANDOM % 2)) place=$((2 + RANDOM % 3))
		awk -v seed=$round -v header=$header -v place=$place -v OFS="${separators[round % 7]}" '
			BEGIN {
				srand(seed)
				width = place + int(rand() * 2)
				for (row = !header; row <= 30; row++) {
					for (cell = 1; cell <= width; cell++)
						$cell = row ? 1 + int(rand() * 4) : "column" cell
					if (row) {
						$place = (seed % 2 ? "k" : "") $place
						unique += !seen[$place]++
					}
					print
				}
				print unique >"unique"
			}' >saved
		succeeds replay saved --budget-pages 2 --policy lru --key-column $place --json
		json ".requests == 30 and .unique == $(<unique)"
	done
}

# doubts TEXT "OPTION..." LINE...
doubts() {
	printf '%s\n' "${@:3}" >saved
	# shellcheck disable=SC2086
	fails "$1" replay saved --budget-pages 2 $2
}

test_what_is_ambiguous_is_refused() {
	doubts "may be the header or a row" "--key-column 2" verb,what get,a get,b get,a
	succeeds replay saved --budget-pages 2 --key-column 2 --header --json
	json '.requests == 3'
	succeeds replay saved --budget-pages 2 --key-column 2 --no-header --json
	json '.requests == 4'
	doubts "may be the header or a row" "--key-column 1" 0,1 0,5 1,5 2,5
	succeeds replay saved --budget-pages 2 --key-column 1 --header --json
	json '.requests == 3 and .unique == 1'
	doubts "could be separated by ',' or by ';'" "--key-column 2" '1,5;7' '2,5;8'
	doubts "is not one id" "" 1,block,7 2,block,8
	doubts "layer '#N/A' is not" "" layer,expert 0,1 '#N/A,2'
	doubts "id '#REF!' is not" "" 1 '#REF!' 2
	doubts "repeats the header on line 1" "" time,key 1,a time,key 2,a
	doubts "separated by '|'" "" 'when|what' '1|a' '1|a'
	succeeds replay saved --budget-pages 2 --format names
	doubts "is not one id" "" '1|5' '2|5'
	doubts "separated by ':'" "" 1:a 2:b 3:a 4:b
	replays "" user:1 user:2 user:1 user:3 user:1 user:2
	replays "" a,9 key,size a,1 b,1 a,1 c,1 a,1 b,1
	succeeds replay saved --budget-pages 2
	has err "line 1: skipping 'a,9' as a title"
}

test_a_sign_in_the_cells_is_not_taken_for_the_separator() {
	doubts "could be separated by '/' or by '^'" "--key-column 2" 1/5^7 2/5^8
	doubts "separated by '/'" "" 1/a 2/b 3/a 4/b
	replays "" 专家1 专家2 专家1 专家3 专家1 专家2
	lacks err "taking each line"
}

test_a_known_word_in_every_row_is_no_header() {
	printf '%s\n' x,a,block y,b,block z,a,block >saved
	succeeds replay saved --budget-pages 2 --key-column 2 --json
	json '.requests == 3'
}

test_what_may_be_no_key_is_told() {
	doubts "line 4: 'Total' looks like a row of totals" "" key,size a,1 b,2 Total,3
	replays "" key,size a,1 sum,1 a,1 c,1 a,1 sum,1
	printf '%s\n' time,key s,- 1,5 2,6 3,5 >saved
	succeeds replay saved --budget-pages 2
	has err "line 2: taking '-' as a key"
	printf '%s\n' 'ID,Cache Key' 1,a 2,b 3,a 4,b >saved
	succeeds replay saved --budget-pages 2
	has err "no key in the column 'id' comes twice"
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
