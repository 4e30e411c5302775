// SPDX-License-Identifier: MIT
#include "tools/bench/kv/places.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/command.h"

#define REMOVER "trap '' HUP INT TERM; read -r _; rm -rf -- \"$VRAMP_BENCH_FOLDER\""

void temporary_folder_make(struct temporary_folder *folder, const char *parent)
{
	folder->path = must_format("%s/vramp-bench-XXXXXX", parent);
	if (!mkdtemp(folder->path))
		exit(failure("cannot make a folder in %s: %m", parent));
	setenv("VRAMP_BENCH_FOLDER", folder->path, 1);
	/* NOLINTNEXTLINE(cert-env33-c): the shell gets the path as a variable, never as code */
	folder->remover = popen(REMOVER, "we");
	if (!folder->remover)
		exit(failure("cannot start a shell: %m"));
}

void temporary_folder_remove(struct temporary_folder *folder)
{
	if (folder->remover)
		pclose(folder->remover);
	free(folder->path);
}

static int free_port(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(address);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) ||
	    getsockname(fd, (struct sockaddr *)&address, &size))
		exit(failure("cannot find a free port on loopback: %m"));
	close(fd);
	return ntohs(address.sin_port);
}

/* Its own word, so that nothing is sent to the port before the port is known to be its. */
static bool becomes_ready(FILE *log)
{
	char line[512];

	while (fgets(line, sizeof(line), log)) {
		if (strstr(line, "to accept connections"))
			return true;
	}
	return false;
}

bool temporary_server_start(struct temporary_server *server)
{
	int port = free_port(), settings[2], log[2];
	uint64_t password;

	if (getrandom(&password, sizeof(password), 0) < 0 || pipe2(settings, O_CLOEXEC) ||
	    pipe2(log, O_CLOEXEC))
		exit(failure("cannot start a server: %m"));
	dprintf(settings[1],
		"bind 127.0.0.1\nport %d\nrequirepass %" PRIx64 "\nsave \"\"\n"
		"dbfilename vramp-bench-none.rdb\n",
		port, password);
	close(settings[1]);
	snprintf(server->url, sizeof(server->url), "redis://:%" PRIx64 "@127.0.0.1:%d", password,
		 port);
	server->pid = fork();
	if (server->pid < 0)
		exit(failure("cannot start a server: %m"));
	if (!server->pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(settings[0], STDIN_FILENO);
		dup2(log[1], STDOUT_FILENO);
		execlp("redis-server", "redis-server", "-", NULL);
		_exit(EXIT_FAILURE);
	}
	close(settings[0]);
	close(log[1]);
	server->log = must(fdopen(log[0], "r"));
	return becomes_ready(server->log);
}

void temporary_server_stop(struct temporary_server *server)
{
	if (!server->pid)
		return;
	kill(server->pid, SIGKILL);
	waitpid(server->pid, NULL, 0);
	fclose(server->log);
}
