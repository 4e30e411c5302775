// SPDX-License-Identifier: MIT
#include "tools/bench/bench.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/units.h"

#define MOST_SECONDS 1000000

static const struct benchmark {
	const char *name;
	void (*run)(struct bench *bench);
} benchmarks[] = {
#define BENCHMARK(name, summary) { #name, bench_##name },
#include "tools/bench/benchmarks.h"
#undef BENCHMARK
};

struct request {
	const char *device;
	const char *folder;
	const char *data;
	const char *save;
	const char *store;
	uint64_t seconds;
	bool json;
	bool quick;
	bool all;
	bool named[ARRAY_SIZE(benchmarks)];
};

void check(int status)
{
	if (status)
		exit(library_failure());
}

double processor_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

static int parse_name(const char *name, struct request *request)
{
	for (size_t i = 0; i < ARRAY_SIZE(benchmarks); i++) {
		if (!strcmp(benchmarks[i].name, name)) {
			request->named[i] = true;
			return 0;
		}
	}
	return usage_error("unknown benchmark '%s'", name);
}

static int parse_request(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "device", required_argument, NULL, 'd' },
		{ "dir", required_argument, NULL, 'D' },
		{ "data", required_argument, NULL, 'i' },
		{ "store", required_argument, NULL, 'S' },
		{ "seconds", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "output", required_argument, NULL, 'o' },
		{ "quick", no_argument, NULL, 'q' },
		{ 0 },
	};
	int option, status = 0;

	while (!status && (option = getopt_long(argc, argv, ":o:", options, NULL)) != -1) {
		switch (option) {
		case 'd':
			request->device = optarg;
			break;
		case 'D':
			request->folder = optarg;
			break;
		case 'i':
			request->data = optarg;
			break;
		case 'S':
			request->store = optarg;
			break;
		case 't':
			status = parse_count("--seconds", optarg, 1, MOST_SECONDS,
					     &request->seconds);
			break;
		case 'j':
			request->json = true;
			break;
		case 'o':
			request->save = optarg;
			break;
		case 'q':
			request->quick = true;
			break;
		default:
			return bad_option(option, argv);
		}
	}
	request->all = optind == argc;
	while (optind < argc && !status)
		status = parse_name(argv[optind++], request);
	return status;
}

/* The command itself never starts a driver, which could not be used after a fork. */
static int run_apart(const struct benchmark *benchmark, const char *device, struct bench *bench)
{
	pid_t child;
	int status;

	bench->running = benchmark->name;
	child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		check(vramp_device_open(device, NULL, &bench->device));
		bench->info.size = sizeof(bench->info);
		check(vramp_device_info(bench->device, &bench->info));
		benchmark->run(bench);
		vramp_device_close(bench->device);
		exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return failure("cannot run %s in a process of its own: %m", benchmark->name);
	if (WIFSIGNALED(status))
		return failure("%s ended on a signal: %s", benchmark->name,
			       strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status) ? EXIT_FAILURE : 0;
}

/* The benchmarks from `next` on have not run. */
static json_t *progress_json(const struct request *request, const struct bench *bench, size_t next)
{
	json_t *object = bench_json(bench), *unfinished = json_array();

	for (size_t i = next; i < ARRAY_SIZE(benchmarks); i++)
		if (request->all || request->named[i])
			json_array_append_new(unfinished, json_string(benchmarks[i].name));
	json_put(object, "unfinished", unfinished);
	return object;
}

/* So that a run which is cut off keeps what it had. The last save reports any failure. */
static void save_progress(const struct request *request, const struct bench *bench, size_t next)
{
	struct stat file;
	json_t *object;

	/* A pipe would get one object after another. */
	if (!request->save || (!stat(request->save, &file) && !S_ISREG(file.st_mode)))
		return;
	object = progress_json(request, bench, next);
	json_dump_file(object, request->save, JSON_INDENT(2));
	json_decref(object);
}

static int report(const struct request *request, const struct bench *bench)
{
	json_t *object = progress_json(request, bench, ARRAY_SIZE(benchmarks));
	int status = bench->failure_count ? EXIT_FAILURE : EXIT_SUCCESS;

	if (request->save && json_dump_file(object, request->save, JSON_INDENT(2)))
		status = failure("cannot write %s: %m", request->save);
	if (request->json)
		return json_report(object) ?: status;
	json_decref(object);
	bench_print(bench);
	return status;
}

static int run_all(const struct request *request, struct bench *bench)
{
	_Static_assert(ARRAY_SIZE(benchmarks) <= ARRAY_SIZE(bench->failures), "too many to list");

	for (size_t i = 0; i < ARRAY_SIZE(benchmarks); i++) {
		size_t earlier_results = bench->result_count;

		if (!request->all && !request->named[i])
			continue;
		if (*bench->info.name)
			save_progress(request, bench, i);
		if (isatty(STDERR_FILENO))
			notice("measuring %s", benchmarks[i].name);
		if (!run_apart(&benchmarks[i], request->device, bench))
			continue;
		/* With no device the rest would fail alike. Otherwise they are still worth having.
		 */
		if (!*bench->info.name)
			return EXIT_FAILURE;
		bench->result_count = earlier_results;
		bench->failures[bench->failure_count++] = benchmarks[i].name;
	}
	return report(request, bench);
}

static int run(int argc, char **argv)
{
	struct request request = { .folder = getenv("TMPDIR") ?: "/var/tmp" };
	struct bench *bench;
	int status = parse_request(argc, argv, &request);

	if (status)
		return status;
	if (access(request.folder, W_OK | X_OK))
		return failure("cannot write in %s: %m; name another folder with --dir",
			       request.folder);
	bench = mmap(NULL, sizeof(*bench), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (bench == MAP_FAILED)
		return failure("out of memory");
	bench->folder = request.folder;
	bench->data = request.data;
	bench->store = request.store;
	bench->seconds = request.seconds;
	bench->quick = request.quick;
	status = run_all(&request, bench);
	munmap(bench, sizeof(*bench));
	return status;
}

const struct command bench_command = {
	.name = "bench",
	.summary = "measure vramp beside this machine's ceilings",
	.help = "Usage: vramp bench [OPTIONS] [NAME...]\n"
		"\n"
		"Measures what the machine can do with no vramp code, then vramp, and gives the\n"
		"ratio and its goal. A missed goal is reported, and is not a failure.\n"
		"\n"
		"Options:\n"
		"  --device NAME      auto (the default), host or cuda:N\n"
		"  --dir DIR          a folder on the disk to measure, with 5 GiB free\n"
		"                     (default $TMPDIR, or /var/tmp)\n"
		"  --data DIR         the folder of published inputs, for benchmarks that read "
		"them\n"
		"  --store STORE      for kv: a folder, which keeps its pages, or a redis:// URL\n"
		"  --seconds N        for kv: how long the traffic runs (default 5)\n"
		"  --quick            small sizes, which try the benchmarks and say little of "
		"speed\n"
		"  --json             print one JSON object\n"
		"  -o, --output FILE  write that object to a file too, after each benchmark\n"
		"\n"
		"Benchmarks (all, by default):\n"
#define BENCHMARK(name, summary) "  " #name ": " summary "\n"
#include "tools/bench/benchmarks.h"
	,
	.run = run,
};
