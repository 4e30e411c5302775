# SPDX-License-Identifier: MIT
# Checks that includes run one way. Files are named from the top of the tree.

BEGIN {
	# What each part may include besides itself. "public" is lib/include/vramp.
	may["public"] = ""
	may["base"] = "public"
	may["drv"] = "public base"
	may["policy"] = "public base"
	may["core"] = "public base policy"
	may["store"] = "public base drv"
	may["cache"] = "public base core policy store drv"
	may["replay"] = "public base core policy"
	may["trace"] = "public base"
	may["model"] = "public base"
	may["plan"] = "public base"
	may["program"] = "public base plan cache"
	may["python"] = "public"
	may["tools"] = "public base/numbers.h base/decimal.h base/exact_io.h base/kernel_file.h " \
		"base/staging.h drv/cuda/kernel.h"
	may["doc"] = "public"

	# These only compute: they never lock, wait, or touch a device or a file.
	pure["policy"] = pure["core"] = pure["plan"] = 1
	impure = "^(pthread|threads|semaphore|unistd|fcntl|dlfcn|poll|liburing|cuda|sys/mman)[.]h$"
}

function complain(message) {
	printf "%s:%d: %s\n", FILENAME, FNR, message
	status = 1
}

function part_of(path,    folders) {
	sub(/^lib\//, "", path)
	sub(/^(include\/)?vramp\//, "public/", path)
	split(path, folders, "/")
	return folders[1]
}

function allowed(name) {
	return index(" " may[part] " ", " " name " ")
}

FNR == 1 {
	part = part_of(FILENAME)
	if (part != "tests" && !(part in may))
		complain("no rule for " part "/: add one to scripts/check-includes.awk")
}

part in may && /^[ \t]*#[ \t]*include/ && match($0, /["<][^">]+/) {
	header = substr($0, RSTART + 1, RLENGTH - 1)
	target = part_of(header)
	if (header ~ /\.\.\//)
		complain(header ": name a header from the top of the tree or of lib/")
	else if (part in pure && header ~ impure)
		complain(part " only computes, so it may not include " header)
	else if ((target in may || target == "tests") && target != part &&
		 !allowed(target) && !allowed(header))
		complain(part " may not include " header)
}

END { exit status }
