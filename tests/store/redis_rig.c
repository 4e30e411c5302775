// SPDX-License-Identifier: MIT
#include "tests/store/redis_rig.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define NOT_FOUND 127
#define SLOTS 16384

bool have_redis_server(void)
{
	/* NOLINTNEXTLINE(cert-env33-c): a fixed command */
	if (!system("command -v redis-server >/dev/null"))
		return true;
	puts("skipped: redis-server is not installed");
	return false;
}

struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

int bind_loopback(int *port)
{
	struct sockaddr_in address = loopback(0);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(address);

	assert_return_code(bind(fd, (struct sockaddr *)&address, size), errno);
	assert_return_code(getsockname(fd, (struct sockaddr *)&address, &size), errno);
	*port = ntohs(address.sin_port);
	return fd;
}

int connect_loopback(int port)
{
	struct sockaddr_in address = loopback(port);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	return -1;
}

static void pick_ports(struct server *server, bool in_cluster)
{
	int fds[] = { bind_loopback(&server->port), bind_loopback(&server->tls_port) };

	if (in_cluster)
		close(bind_loopback(&server->bus_port));
	close(fds[0]);
	close(fds[1]);
	snprintf(server->url, sizeof(server->url), "redis://127.0.0.1:%d", server->port);
}

static const char *path_in(const struct server *server, const char *name)
{
	static char path[64];

	snprintf(path, sizeof(path), "%s/%s", server->folder, name);
	return path;
}

static void write_settings(const struct server *server)
{
	FILE *file = fopen(path_in(server, "settings"), "we");

	assert_non_null(file);
	fprintf(file, "bind 127.0.0.1\nport %d\nsave \"\"\nlogfile log\n", server->port);
	if (server->bus_port)
		fprintf(file,
			"cluster-enabled yes\ncluster-port %d\ncluster-require-full-coverage no\n"
			"cluster-node-timeout 600000\nrepl-diskless-sync-delay 0\n",
			server->bus_port);
	if (server->has_tls)
		fprintf(file, "tls-port %d\ntls-cluster yes\n", server->tls_port);
	fputs(server->settings ?: "", file);
	assert_int_equal(fclose(file), 0);
}

/* Its log tells, so that nothing is sent to the port before the port is known to be its own. */
static bool is_ready(const struct server *server)
{
	char log[8192] = "";
	int fd = open(path_in(server, "log"), O_RDONLY | O_CLOEXEC);
	bool ready = fd >= 0 && read(fd, log, sizeof(log) - 1) > 0 && strstr(log, "to accept conn");

	if (fd >= 0)
		close(fd);
	if (!ready && waitpid(server->pid, NULL, WNOHANG))
		fail_msg("redis-server did not start:\n%s", log);
	return ready;
}

void server_start(struct server *server, bool in_cluster)
{
	if (!server->port)
		pick_ports(server, in_cluster);
	snprintf(server->folder, sizeof(server->folder), "redis-XXXXXX");
	assert_non_null(mkdtemp(server->folder));
	write_settings(server);
	server->pid = fork();
	if (!server->pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!chdir(server->folder))
			execlp("redis-server", "redis-server", "./settings", NULL);
		_exit(NOT_FOUND);
	}
	assert_return_code(server->pid, errno);
	await_server(is_ready(server));
	server->admin = redisConnect("127.0.0.1", server->port);
	assert_true(server->admin && !server->admin->err);
}

void server_kill(struct server *server)
{
	static const char *const files[] = { "settings", "log", "nodes.conf", "dump.rdb" };

	if (server->pid <= 0)
		return;
	kill(server->pid, SIGKILL);
	waitpid(server->pid, NULL, 0);
	server->pid = 0;
	redisFree(server->admin);
	server->admin = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		unlink(path_in(server, files[i]));
	rmdir(server->folder);
}

static bool has_joined(struct server *node, int count)
{
	const char *info = ask(node, "CLUSTER INFO")->str;

	return strstr(info, "cluster_state:ok") && strstr(info, "cluster_slots_ok:16384") &&
	       ask(node, "CLUSTER SLOTS")->elements == (size_t)count;
}

void cluster_start(struct server *nodes, int count)
{
	for (int i = 0; i < count; i++) {
		server_start(&nodes[i], true);
		ask(&nodes[i], "CLUSTER SET-CONFIG-EPOCH %d", i + 1);
		ask(&nodes[i], "CLUSTER ADDSLOTSRANGE %d %d", i * SLOTS / count,
		    (i + 1) * SLOTS / count - 1);
		for (int j = 0; j < i; j++)
			ask(&nodes[i], "CLUSTER MEET 127.0.0.1 %d %d",
			    nodes[j].has_tls ? nodes[j].tls_port : nodes[j].port,
			    nodes[j].bus_port);
	}
	for (int i = 0; i < count; i++)
		await_server(has_joined(&nodes[i], count));
}

void process_stop(pid_t pid)
{
	int status;

	assert_return_code(kill(pid, SIGSTOP), errno);
	assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
	assert_true(WIFSTOPPED(status));
}

const redisReply *ask(struct server *server, const char *format, ...)
{
	static redisReply *last;
	redisReply *reply;
	va_list arguments;

	va_start(arguments, format);
	reply = redisvCommand(server->admin, format, arguments);
	va_end(arguments);
	if (last)
		freeReplyObject(last);
	last = reply;
	if (!reply || reply->type == REDIS_REPLY_ERROR) {
		fail_msg("%s: %s", format, reply ? reply->str : server->admin->errstr);
		abort();
	}
	return reply;
}

long info_number(struct server *server, const char *section, const char *words)
{
	const char *found = strstr(ask(server, "INFO %s", section)->str, words);

	return found ? strtol(found + strlen(words), NULL, 10) : 0;
}

const char *name_of(uint64_t number)
{
	static char name[80];

	snprintf(name, sizeof(name), "vramp:1:model%%20rank%%200:{%016" PRIx64 "%016" PRIx64 "}",
		 key_of(number).high, number);
	return name;
}

static void submit(struct rig *rig, struct batch *batch)
{
	struct vramp_span spans[ARRAY_SIZE(batch->statuses)];
	struct vramp_item items[ARRAY_SIZE(batch->statuses)];

	assert_in_range(batch->count, 1, ARRAY_SIZE(items));
	batch->memory = calloc(batch->count, batch->bytes);
	assert_non_null(batch->memory);
	for (uint64_t i = 0; i < batch->count; i++) {
		char *page = batch->memory + i * batch->bytes;

		if (!batch->is_get)
			random_fill((batch->first + i) << 32, page, batch->bytes);
		spans[i] =
			(struct vramp_span){ (uintptr_t)page, 0, batch->bytes, VRAMP_TIER_HOST, 0 };
		items[i] = (struct vramp_item){ key_of(batch->first + i), &spans[i], 1,
						sizeof(*spans),		  0,	     NULL };
	}
	assert_ok((batch->is_get ? vramp_get : vramp_put)(
		rig->cache, items, batch->count, sizeof(*items),
		OPTIONS(transfer, .flags = batch->is_get ? 0 : DISCARDABLE,
			.stream = VRAMP_NO_STREAM, .timeout_ms = 60000),
		&batch->ticket));
}

void batch_put(struct rig *rig, struct batch *batch)
{
	batch->is_get = false;
	submit(rig, batch);
}

void batch_get(struct rig *rig, struct batch *batch)
{
	batch->is_get = true;
	submit(rig, batch);
}

uint64_t batch_finish(struct rig *rig, struct batch *batch, int status)
{
	struct vramp_ticket_info info = { .size = sizeof(info) };
	uint64_t matches = 0;

	assert_ok(vramp_ticket_wait(rig->cache, batch->ticket, VRAMP_TICKET_DONE, 30000));
	assert_ok(vramp_ticket_poll(rig->cache, batch->ticket, &info, batch->statuses));
	assert_ok(vramp_ticket_close(rig->cache, batch->ticket));
	memcpy(batch->message, info.message, sizeof(info.message));
	for (uint64_t i = 0; i < batch->count; i++) {
		char *expected = sample_bytes(SAMPLE(batch->first + i, batch->bytes, 0));

		matches += batch->statuses[i] == status;
		if (!batch->statuses[i])
			assert_false(
				memcmp(batch->memory + i * batch->bytes, expected, batch->bytes));
		free(expected);
	}
	free(batch->memory);
	return matches;
}
