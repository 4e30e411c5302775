# SPDX-License-Identifier: MIT
# Reads the logs of Automake's test driver. Prints the logs of failed suites, every skip, and the
# totals. Cases are reported as CMocka does it; a suite that names no cases counts as one.

FNR == 1 {
	lines = oks = failures = skips = summary = 0
}

{ text[++lines] = $0 }

# After a group's last case, CMocka lists its failures and skips again.
/^\[==========\]/ { summary = /run[.]$/ }
/^\[       OK \]/ { oks++ }
/^\[  FAILED  \]/ && !summary { failures++ }
/^\[  SKIPPED \]/ && !summary {
	has_reason = text[lines - 2] ~ /^\[ RUN /
	skip[++skips] = substr($0, 14) (has_reason ? ": " text[lines - 1] : "")
}

# The driver's own last line.
/^(PASS|SKIP|FAIL|ERROR|XPASS|XFAIL) .* \(exit status: [0-9]+\)$/ {
	if ($1 == "SKIP" && !skips)
		skip[++skips] = lines > 1 ? text[lines - 1] : "no reason given"
	else if ($1 == "PASS" && !oks && !skips)
		oks = 1
	else if ($1 != "PASS" && $1 != "SKIP" && !failures)
		failures = 1

	if (failures) {
		print "\n==== " $2 " failed ===="
		for (i = lines > 200 ? lines - 200 : 1; i <= lines; i++)
			print text[i]
		print "The whole log is " FILENAME "\n"
	}
	for (i = 1; i <= skips; i++)
		skip_list = skip_list "skipped: " $2 ": " skip[i] "\n"
	passed += oks
	failed += failures
	skipped += skips
}

END {
	printf "%s%d passed, %d failed, %d skipped\n", skip_list, passed, failed, skipped
	exit failed > 0
}
