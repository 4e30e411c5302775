# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: the Python package's wheel, and its checks.

# It takes 6 GB, so checkouts may share one.
venv=$(realpath -m "${VRAMP_VENV:-$root/build-deps/venv}")
wheel_tools=('setuptools>=77' patchelf auditwheel)

install_python() {
	if ! python3 -c 'import ensurepip' 2>/dev/null || [[ ! -e $(python_headers)/Python.h ]]; then
		install_packages python3-dev python3-venv
	fi
}

python_headers() {
	python3 -c 'import sysconfig; print(sysconfig.get_path("include"))'
}

# uv installs PyTorch's 3 GB several times faster than pip does.
make_venv() {
	[[ ! -x $venv/bin/uv ]] || return 0
	install_python
	say "making a virtual environment in $venv"
	quietly python3 -m venv "$venv" && quietly "$venv/bin/python" -m pip install uv && return
	die "the virtual environment could not be made"
}

uv() {
	PATH=$venv/bin:$PATH VIRTUAL_ENV=$venv quietly "$venv/bin/uv" "$@"
}

# Packs build/'s library and command, with the libraries that they load, into the folder $1.
build_wheel() {
	local plain=$root/build-python/plain

	uv pip install "${wheel_tools[@]}" || die "the tools that build a wheel could not be installed"
	rm -rf "$root/build-python" "$1"/vramp-*.whl
	VRAMP_BUILD=$build uv build --wheel --no-build-isolation --out-dir "$plain" "$root" ||
		die "the wheel could not be built"
	quietly env "PATH=$venv/bin:$PATH" auditwheel repair --wheel-dir "$1" "$plain"/*.whl ||
		die "the wheel's libraries could not be packed"
}

# As a user installs it, from the last commit. Optimising would only make this slow.
check_git_install() {
	local folder=$root/build-python/from-git

	CFLAGS=-O0 uv pip install --no-cache --target "$folder" "git+file://${root// /%20}" &&
		env -C / "PYTHONPATH=$folder" "$venv/bin/python" -S -m vramp info >/dev/null
}

check_ruff() {
	"$venv/bin/ruff" check --quiet && "$venv/bin/ruff" format --quiet --check
}

check_mypy() {
	"$venv/bin/mypy"
}

run_checks() {
	local check failed=()

	for check; do
		quietly "check_$check" || failed+=("$check")
	done
	((!${#failed[@]})) || die "these checks failed: ${failed[*]}"
	say "passed: $*"
}

# Arguments go to pytest, and leave the other checks out.
check_python() {
	local status=0

	cd "$root" || exit
	# Or each process that a test starts would compile PyTorch and transformers anew.
	unset PYTHONDONTWRITEBYTECODE
	build_wheel "$root/build-python"
	uv pip install --reinstall --no-deps "$root"/build-python/*.whl ||
		die "the wheel could not be installed"

	# The download and pytest each leave a core idle, which the other checks take.
	{ (($#)) || run_checks git_install; } &
	say "installing PyTorch and the checkers"
	uv pip install --requirements tests/python/requirements.txt ||
		die "the packages of tests/python/requirements.txt could not be installed"
	wait $! || status=1
	{ (($#)) || run_checks ruff mypy; } &
	VRAMP_BUILD=$build "$venv/bin/pytest" -q "$@" || status=1
	wait $! && return "$status"
}
