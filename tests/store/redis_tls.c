// SPDX-License-Identifier: MIT
/* rediss://, with certificates that the openssl command makes for this run. */
#include <stdio.h>

#include "tests/store/redis_relay.h"

/* The folder's name has what a URL could mistake for the end of a password. */
static char keys[] = "tls@XXXXXX";
static struct server servers[2];
static struct server *const server = servers;
static struct relay relay;
static char logged[4096];

/* cert NAME ISSUER HOSTS [DAYS] */
static const char recipe[] =
	"key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes';"
	"ca() { openssl req -x509 $key -subj /CN=$1 -keyout $1.key -out $1.crt; };"
	"cert() { openssl req $key -subj /CN=$1 -addext subjectAltName=$3 -keyout $1.key |"
	" openssl x509 -req -CA $2.crt -CAkey $2.key -copy_extensions copy -days ${4:-2}"
	" -out $1.crt; };"
	"ca ca; ca stranger;"
	"cert both ca DNS:localhost,IP:127.0.0.1; cert name ca DNS:localhost;"
	"cert address ca IP:127.0.0.1; cert other ca DNS:other.test;"
	"cert expired ca DNS:localhost 0; cert client ca DNS:client.test;"
	"cert intruder stranger DNS:client.test;"
	"openssl pkey -in client.key -aes128 -passout 'pass:s3cr t&' -out locked.key;"
	"cat client.crt client.key >client.pem; mkdir path; cp ca.crt path; openssl rehash path";

static int shell(const char *before, const char *after)
{
	char command[sizeof(recipe) + 100];

	snprintf(command, sizeof(command), "exec 2>/dev/null; set -e; %s %s; %s", before, keys,
		 after);
	return system(command); /* NOLINT(cert-env33-c): fixed commands */
}

static int make_keys(void **state)
{
	(void)state;
	return !mkdtemp(keys) || shell("cd", recipe);
}

static int remove_keys(void **state)
{
	(void)state;
	return shell("rm -r", "");
}

static int teardown(void **state)
{
	int ret = rig_teardown(state);

	relay_stop(&relay);
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
		server_kill(&servers[i]);
	unsetenv("SSL_CERT_FILE");
	*logged = '\0';
	return ret;
}

static void prepare(struct server *node, const char *certificate, const char *more)
{
	static char settings[ARRAY_SIZE(servers)][400];

	server_kill(node);
	snprintf(settings[node - servers], sizeof(*settings),
		 "tls-cert-file ../%s/%s.crt\ntls-key-file ../%s/%s.key\n"
		 "tls-ca-cert-file ../%s/ca.crt\ntls-auth-clients no\n%s\n",
		 keys, certificate, keys, certificate, keys, more);
	*node = (struct server){ .has_tls = true, .settings = settings[node - servers] };
}

static void serve(const char *certificate, const char *more)
{
	prepare(server, certificate, more);
	server_start(server, false);
}

static void keep_log(void *context, enum vramp_log_level level, const char *message)
{
	(void)context;
	(void)level;
	snprintf(logged + strlen(logged), sizeof(logged) - strlen(logged), "%s\n", message);
}

/* A ~ in what follows the port stands for the folder of the keys. */
static const char *url_of(const char *start, int port, const char *rest)
{
	static char url[512];
	char *end = url + sprintf(url, "%s:%d", start, port);

	for (; *rest; rest++)
		end += *rest == '~' ? sprintf(end, "%s", keys) : sprintf(end, "%c", *rest);
	return url;
}

static int try_url(struct rig *rig, const char *start, const char *rest)
{
	int ret = try_store(rig, OPTIONS(cache, .store = url_of(start, server->tls_port, rest),
					 .host_budget = 32 * MIB, .store_timeout_ms = 60000,
					 .log = keep_log));

	assert_null(strstr(vramp_error_message(), "s3cr"));
	assert_null(strstr(logged, "s3cr"));
	return ret;
}

static void assert_works(struct rig *rig, const char *start, const char *rest)
{
	assert_ok(try_url(rig, start, rest));
	put_range(rig, 0, 1, 10, DISCARDABLE);
}

#define BY_NAME "rediss://localhost"
#define BY_ADDRESS "rediss://127.0.0.1"
#define TRUST "?ssl_ca_certs=~/ca.crt"

static void pages_of_any_size_come_back(void **state)
{
	static const uint64_t edges[] = { 1, 16 * KIB - HEADER, 16 * KIB, 128 * KIB, PIECE, LARGE };
	struct rig *rig = *state;
	uint32_t draws[12];

	serve("both", "");
	ask(server, "CONFIG SET requirepass s3cr");
	random_fill(1, draws, sizeof(draws));
	for (size_t i = 0; i < ARRAY_SIZE(draws); i++) {
		struct batch batch = { .first = 1000 * i };

		batch.bytes = i < ARRAY_SIZE(edges) ? edges[i] : 1 + draws[i] % (64 * KIB);
		batch.count = min_u64(1 + 4 * MIB / batch.bytes, 1000);
		assert_ok(try_url(rig, "VALKEYS://:s3cr@localhost", "/2" TRUST));
		batch_put(rig, &batch);
		assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
		assert_ok(try_url(rig, "rediss://:s3cr@127.0.0.1", "/2" TRUST));
		batch_get(rig, &batch);
		assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	}
	assert_fails(try_url(rig, "rediss://:s3cret@localhost", TRUST), EACCES, "password");
}

static void the_authority_is_checked(void **state)
{
	struct rig *rig = *state;
	char path[64];

	serve("both", "");
	assert_fails(try_url(rig, "rediss://:s3cr@localhost", ""), EACCES, "not trusted");
	assert_fails(try_url(rig, BY_NAME, "?ssl_check_hostname=False"), EACCES, "not trusted");
	assert_int_equal(info_number(server, "commandstats", "cmdstat_auth:calls="), 0);
	assert_works(rig, BY_NAME, "?ssl_cert_reqs=none");
	assert_works(rig, BY_NAME, "/?ssl_cert_reqs=required&ssl_ca_path=~/path");

	snprintf(path, sizeof(path), "%s/ca.crt", keys);
	close_store(rig);
	setenv("SSL_CERT_FILE", path, 1);
	assert_works(rig, BY_NAME, "");
	assert_fails(try_url(rig, BY_NAME, "?ssl_ca_certs=~/stranger.crt"), EACCES, "not trusted");

	serve("expired", "");
	await_server(try_url(rig, BY_NAME, TRUST)); /* it lasts for the second of its making */
	assert_fails(try_url(rig, BY_NAME, TRUST), EACCES, "expired");
}

static void the_host_is_checked(void **state)
{
	struct rig *rig = *state;

	serve("name", "");
	assert_works(rig, BY_NAME, TRUST);
	assert_fails(try_url(rig, BY_ADDRESS, TRUST), EACCES, "IP address mismatch");
	serve("address", "");
	assert_works(rig, BY_ADDRESS, TRUST);
	assert_fails(try_url(rig, BY_NAME, TRUST), EACCES, "hostname mismatch");
	serve("other", "");
	assert_fails(try_url(rig, BY_NAME, TRUST "&ssl_check_hostname=true"), EACCES, "mismatch");
	assert_works(rig, BY_NAME, TRUST "&ssl_check_hostname=false");
}

static bool is_in_hello(struct rig *rig, const char *start, const char *host)
{
	relay_start(&relay, server->tls_port);
	open_server(rig, url_of(start, relay.port, TRUST));
	put_range(rig, 0, 1, 10, DISCARDABLE);
	close_store(rig);
	relay_stop(&relay);
	return memmem(relay.first_bytes, sizeof(relay.first_bytes), host, strlen(host));
}

static void a_name_is_indicated_and_an_address_is_not(void **state)
{
	serve("both", "");
	assert_true(is_in_hello(*state, BY_NAME, "localhost"));
	assert_false(is_in_hello(*state, BY_ADDRESS, "127.0.0.1"));
}

static void a_client_shows_its_certificate(void **state)
{
	static const char *const settings[] = { "tls-auth-clients yes\ntls-protocols TLSv1.2",
						"tls-auth-clients yes\ntls-protocols TLSv1.3" };
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		serve("both", settings[i]);
		assert_fails(try_url(rig, BY_NAME, TRUST), EACCES, "ssl_certfile");
		assert_fails(try_url(rig, BY_NAME,
				     TRUST
				     "&ssl_certfile=~/intruder.crt&ssl_keyfile=~/intruder.key"),
			     EACCES, "refused this client");
		assert_works(rig, BY_NAME,
			     TRUST "&ssl_certfile=~/client.crt&ssl_keyfile=~%2Fclient.key");
		assert_works(rig, BY_NAME, TRUST "&ssl_certfile=~/client.pem");
		assert_works(rig, BY_NAME,
			     TRUST "&ssl_certfile=~/client.crt&ssl_keyfile=~/locked.key"
				   "&ssl_password=s3cr+t%26");
	}
}

static void bad_options_are_refused_unquoted(void **state)
{
	static const struct {
		const char *options;
		int code;
		const char *words;
	} cases[] = {
		{ "?s3cr=1", EINVAL, "other than ssl_ca_certs" },
		{ "?ssl_ca_certs", EINVAL, "each with a value" },
		{ "?ssl_ca_certs=", EINVAL, "no valid value" },
		{ "?ssl_ca_certs=s3cr%00", EINVAL, "no valid value" },
		{ "?ssl_ca_certs=s3cr%", EINVAL, "%25" },
		{ "?ssl_cert_reqs=s3cr", EINVAL, "required or none" },
		{ "?ssl_keyfile=s3cr", EINVAL, "no ssl_certfile" },
		{ "?ssl_ca_certs=s3cr", ENOENT, "ssl_ca_certs" },
		{ "?ssl_ca_path=s3cr", ENOENT, "ssl_ca_path" },
		{ "?ssl_ca_certs=~/ca.key", EINVAL, "ssl_ca_certs" },
		{ "?ssl_certfile=s3cr", ENOENT, "ssl_certfile" },
		{ "?ssl_certfile=~/client.crt", EINVAL, "ssl_keyfile" },
		{ "?ssl_certfile=~/client.crt&ssl_keyfile=~/other.key", EINVAL, "mismatch" },
		{ "?ssl_certfile=~/client.crt&ssl_keyfile=~/locked.key", EINVAL, "ssl_password" },
		{ "?ssl_certfile=~/client.crt&ssl_keyfile=~/locked.key&ssl_password=s3cr", EINVAL,
		  "ssl_password" },
	};
	struct rig *rig = *state;

	serve("both", "");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_fails(try_url(rig, BY_ADDRESS, cases[i].options), cases[i].code,
			     cases[i].words);
	assert_fails(try_url(rig, "redis://127.0.0.1", TRUST), EINVAL, "only rediss://");
}

static void the_wrong_scheme_is_named(void **state)
{
	struct rig *rig = *state;

	serve("both", "");
	assert_ok(try_url(rig, "redis://127.0.0.1", ""));
	assert_fails(get_sample(rig->cache, SAMPLE(0, 10, 0)), EHOSTDOWN, "use rediss://");

	/* Whether a plain server answers a hello depends on its random bytes. */
	if (!try_store(rig, OPTIONS(cache, .store = url_of(BY_ADDRESS, server->port, TRUST),
				    .store_timeout_ms = 500)))
		assert_int_equal(get_sample(rig->cache, SAMPLE(0, 10, 0)), -EHOSTDOWN);
	assert_non_null(strstr(vramp_error_message(), "use redis://"));
}

/* SIGPIPE keeps its default action, which would end this process. */
static void dropped_connections_are_made_again(void **state)
{
	struct batch put = { .first = 10, .count = 1, .bytes = LARGE };
	struct rig *rig = *state;

	serve("both", "");
	assert_works(rig, BY_NAME, TRUST);
	ask(server, "CLIENT PAUSE 60000 WRITE");
	batch_put(rig, &put);
	await(info_number(server, "clients", "blocked_clients:"));
	ask(server, "CLIENT KILL TYPE normal");
	ask(server, "CLIENT UNPAUSE");
	assert_int_equal(batch_finish(rig, &put, 0), 1);

	process_stop(server->pid);
	put.first++;
	batch_put(rig, &put);
	assert_fails(vramp_ticket_wait(rig->cache, put.ticket, VRAMP_TICKET_DONE, 4 * BRIEF_MS),
		     ETIMEDOUT, "");
	server_kill(server);
	assert_int_equal(batch_finish(rig, &put, -EHOSTDOWN), 1);
	server_start(server, false);
	await_server(!vramp_flush(rig->cache, 0));
	assert_int_equal(ask(server, "EXISTS %s", name_of(put.first))->integer, 1);
}

static void a_slow_link_fails_nothing(void **state)
{
	struct rig *rig = *state;

	serve("both", "");
	relay_start(&relay, server->tls_port);
	relay.up = relay.down = 3 * MIB;
	open_store(rig, .store = url_of(BY_ADDRESS, relay.port, TRUST), .host_budget = 16 * MIB,
		   .store_timeout_ms = 500);
	put_range(rig, 0, 1, PIECE, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	assert_range(rig, 0, 1, PIECE, 0);
}

static void show_certificate(struct server *node, const char *name)
{
	ask(node, "CONFIG SET tls-cert-file ../%s/%s.crt tls-key-file ../%s/%s.key", keys, name,
	    keys, name);
}

/* The nodes announce their addresses. */
static void every_node_of_a_cluster_is_checked(void **state)
{
	static const char *const certificates[] = { "name", "address", "other" };
	struct batch batch = { .count = 100, .bytes = 1000 };
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
		prepare(&servers[i], "name", "");
	cluster_start(servers, ARRAY_SIZE(servers));
	assert_ok(try_url(rig, BY_NAME, TRUST));
	batch_put(rig, &batch);
	assert_int_equal(batch_finish(rig, &batch, 0), batch.count);
	assert_in_range(ask(&servers[1], "DBSIZE")->integer, 20, 80);
	for (size_t i = 0; i < ARRAY_SIZE(certificates); i++) {
		bool is_wrong = !strcmp(certificates[i], "other");

		show_certificate(&servers[1], certificates[i]);
		assert_ok(try_url(rig, BY_NAME, TRUST));
		batch_get(rig, &batch);
		assert_int_equal(batch_finish(rig, &batch, is_wrong ? -EACCES : 0),
				 is_wrong ? (uint64_t)ask(&servers[1], "DBSIZE")->integer
					  : batch.count);
	}
}

#define tls_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		tls_test(pages_of_any_size_come_back),
		tls_test(the_authority_is_checked),
		tls_test(the_host_is_checked),
		tls_test(a_name_is_indicated_and_an_address_is_not),
		tls_test(a_client_shows_its_certificate),
		tls_test(bad_options_are_refused_unquoted),
		tls_test(the_wrong_scheme_is_named),
		tls_test(dropped_connections_are_made_again),
		tls_test(a_slow_link_fails_nothing),
		tls_test(every_node_of_a_cluster_is_checked),
	};

	return have_redis_server() ? cmocka_run_group_tests(tests, make_keys, remove_keys)
				   : SKIPPED;
}
