#!/bin/bash
# SPDX-License-Identifier: MIT
# What `vramp replay` computes and reports. replay-formats.sh has its readers.
# shellcheck source=tests/command/lib.sh
. "$(dirname "$0")/lib.sh"

# The reference string of Belady's anomaly: FIFO misses more often in four pages than in three.
write_anomaly() {
	printf '%s\n' 1 2 3 4 1 2 5 1 2 3 4 5 >trace
}

# write_skewed REQUESTS: 200 pages of 4 to 28 KiB, the low ones popular.
write_skewed() {
	awk -v requests="$1" 'BEGIN {
		print "key,size"
		for (x = 1; requests--;) {
			x = x * 16807 % 2147483647
			page = int(200 * (x / 2147483647) ^ 3)
			print page "," 4096 * (1 + page % 7)
		}
	}' >trace
}

test_textbook_answers() {
	write_anomaly
	succeeds replay trace --budget-pages 3,4 --policy fifo,lru,optimal --json
	json '.requests == 12 and .unique == 5'
	json '[.results[] | [.policy, .budget_pages, .hits, .misses]] == [
		["fifo", 3, 3, 9], ["lru", 3, 2, 10], ["optimal", 3, 5, 7],
		["fifo", 4, 2, 10], ["lru", 4, 4, 8], ["optimal", 4, 6, 6]]'
}

# gives_published_answers TRACE...
gives_published_answers() {
	shared_data traces/expected.csv
	local trace budgets
	for trace; do
		grep -E "^${trace%.*},[0-9]+,(fifo|lru|belady)," "$data" | tr -d '\r' | cut -d, -f2- |
			sed s/belady/optimal/ | sort >expected
		budgets=$(cut -d, -f1 expected | uniq | paste -sd,)
		succeeds replay "${data%/*}/$trace" --budget-pages "$budgets" \
			--policy fifo,lru,optimal --json
		jq -r '.results[] | [.budget_pages, .policy, .hits + .misses, .misses] | join(",")' out |
			sort | diff expected -
	done
}

test_published_answers() {
	gives_published_answers {moe_qwen,moe_gemma,syn_cyclic}.txt
}

test_published_answers_of_long_traces() {
	! is_sanitized || skip "too slow under a sanitizer"
	gives_published_answers mooncake_conversation.jsonl syn_moe.txt
}

test_bytes_and_transfer_time() {
	write_anomaly
	succeeds replay trace --page-size 1MB --budget 3.5MB --policy fifo --link-speed 2GB/s --json
	json '.results[0] | .budget_bytes == 3500000 and .misses == 9 and .evictions == 6'
	json '.results[0] | .bytes_uploaded == 9000000 and .transfer_seconds == 0.0045'
	succeeds replay trace --page-size 1MB --budget 3.5MB --link-speed 2GB
	has out "2.00 GB/s" optimal adaptive
	grep -qE 'fifo +25.00% +9 +8.58 MiB +4.50 ms$' out
	lacks out "not a proven bound"
}

test_shares_and_extremes_of_budgets() {
	write_skewed 2000
	succeeds replay trace --budget 0,100%,1000T --json
	# shellcheck disable=SC2016
	json '.unique as $pages | .results[] | .misses == if .budget_bytes > 0 then $pages else 2000 end'
	json '.results[5].budget_bytes == .unique_bytes and .results[0].misses_oversized == 2000'
	write_anomaly
	succeeds replay trace --budget-pages 60% --budget-pages 9223372036854775807 --policy lru --json
	json '[.results[].misses] == [10, 5] and .results[0].budget_pages == 3'
}

# The first run decides as it reads. The second goes through a temporary file, on several threads.
test_every_way_of_running_agrees() {
	write_skewed 20000
	local policies=fifo,lru,pinned-recent-fifo,s3fifo,adaptive
	TMPDIR=missing succeeds replay - --budget 300K,1M --policy $policies --json <trace
	mv out streamed
	mkdir temporary
	TMPDIR=temporary succeeds replay trace --budget 300K,1M --policy $policies,optimal --jobs 3 --json
	# shellcheck disable=SC2016
	json '(.results | map(select(.policy != "optimal"))) == $first[0].results' --slurpfile first streamed
	rmdir temporary
	TMPDIR=missing fails "set TMPDIR" replay trace --budget 1M
}

test_memory_does_not_follow_the_length() {
	[[ -x /usr/bin/time ]] || skip "GNU time is not installed"
	! is_sanitized || skip "a sanitizer's own memory grows"
	local requests
	for requests in 100000 1000000; do
		awk -v n=$requests 'BEGIN { while (n--) print n % 1000 }' >trace
		exits 0 /usr/bin/time -f %M -o "$requests.kib" \
			"$vramp" replay trace --budget-pages 500 --policy lru,optimal --jobs 1
	done
	(($(<1000000.kib) - $(<100000.kib) < 3000)) || fail "$(cat ./*.kib)"
}

test_notes() {
	write_skewed 100
	succeeds replay trace --budget 100K
	has out "optimal is a reference and not a proven bound" "MOVED ON DEVICE"
	succeeds replay trace --budget-pages 10
	lacks out "not a proven bound"
	printf '%s\n' key,size a,100 a,600 b,9000 a,600 >trace
	succeeds replay trace --budget 1K --policy lru --json
	json '.results[0] | .hits == 1 and .misses_resized == 1 and .misses_oversized == 1'
	has out "multiple of 256 bytes" "larger than the smallest budget: 1" "changed its size"
}

test_curve() {
	write_anomaly
	succeeds replay trace --budget-pages 5,1,3 --policy lru,optimal
	grep -qE '^  100% \|\*' out
	# Misses of 10 and 7 in 12, midway along an axis of 68 columns and 16 steps.
	sed -n '/^Miss rate/,$p' out | awk '{ print NR - 2, substr($0, 9 + 34, 1) }' >middle
	has middle "3 l" "7 o"
	grep -qE '^ +1 +3 +5$' out
	succeeds replay trace --budget-pages 3,3
	lacks out "Miss rate"
	write_skewed 1000
	succeeds replay trace --curve --policy lru
	has out "Miss rate by budget (logarithmic)"
	[[ $(grep -c ' lru  ' out) == 12 ]]
}

test_target_is_the_smallest_budget() {
	write_skewed 3000
	succeeds replay trace --budget-pages "$(seq -s, 0 200)" --policy fifo,lru,optimal \
		--target-hit-rate 60% --json
	# shellcheck disable=SC2016
	json '.results as $all | .targets[] | .policy as $policy | .budget_pages ==
		([$all[] | select(.policy == $policy and .hits >= 1800) | .budget_pages] | min)'
	json '[.targets[].proven] == [false, true, true]'

	succeeds replay trace --target-hit-rate 0.6 --policy lru --json
	json '.targets[0].hits >= 1800'
	local budget
	budget=$(jq '.targets[0].budget_bytes' out)
	succeeds replay trace --budget "$((budget - 4096)),$budget" --policy lru --json
	json '[.results[].hits >= 1800] == [false, true]'

	# A plain bisection finds that four pages fall short, and answers five.
	write_anomaly
	succeeds replay trace --budget-pages 1 --target-hit-rate 25% --policy fifo --json
	json '.targets[0].budget_pages == 3'
}

test_target_out_of_reach() {
	write_anomaly
	fails "hits 58.3333%" replay trace --target-hit-rate 60% --json
	json '.targets[] | .budget_pages == null and .hits == 7'
}

test_wrong_usage() {
	write_anomaly
	misused "TRACE is missing" replay --budget 1G
	misused "give --budget" replay trace
	misused "not both" replay trace --budget 1G --budget-pages 4
	misused "add --page-size" replay trace --budget 1G
	misused "'' is not a size" replay trace --budget 1G,
	misused "commas separate budgets" replay trace --budget-pages 1,000
	misused "limit is 1024" replay trace --budget-pages "$(seq -s, 1025)"
	misused 'no policy is named "arc"' replay trace --budget-pages 4 --policy lru,arc
	misused "is not a rate" replay trace --target-hit-rate 101%
	misused "is not a rate" replay trace --target-hit-rate nan
	misused "reads as bits" replay trace --budget-pages 4 --link-speed 100Gb/s
	misused "needs a unit" replay trace --budget-pages 4 --link-speed 25
	misused "--phase is for" replay trace --budget-pages 4 --phase decode
	fails "cannot open missing" replay missing --budget-pages 4
}

test_benchmark_reports() {
	succeeds bench --quick --device host --dir . --json replay
	json '[.results[] | select(.value > 0) | .at_least] == [26e6, 5e6, 26e6, 5e6]'
}

run_tests "$@"
