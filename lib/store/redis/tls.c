// SPDX-License-Identifier: MIT
#include "store/redis/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"

#define RECORD_BYTES SSL3_RT_MAX_PLAIN_LENGTH
#define BATCH_BYTES (128 * KIB)
#define HOST_FLAGS X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS

struct tls {
	SSL_CTX *context;
	const struct url *url;
	char name[HOST_MAX + 1]; /* the URL's host, unless that is an address */
};

struct tls_session {
	SSL *ssl;
	BIO *output;
	size_t output_sent;
};

/* Empties this thread's queue of errors, which the caller's own use of OpenSSL shares. */
static const char *take_reason(void)
{
	unsigned long error = ERR_peek_error();

	ERR_clear_error();
	if (ERR_SYSTEM_ERROR(error))
		return strerror(ERR_GET_REASON(error));
	return ERR_reason_error_string(error) ?: "OpenSSL gave no reason";
}

/* It names the option and not the file, since no message quotes the URL. */
static int unusable(const char *option)
{
	int code = ERR_SYSTEM_ERROR(ERR_peek_error()) ? ERR_GET_REASON(ERR_peek_error()) : EINVAL;

	return fail(code, "cannot use the %s of the store's URL: %s", option, take_reason());
}

/* Certificates and SNI have no dot at the end. */
static void copy_name(const char *host, char name[HOST_MAX + 1])
{
	size_t length = host_is_address(host) ? 0 : strlen(host);

	length -= length > 1 && host[length - 1] == '.';
	memcpy(name, host, length);
	name[length] = '\0';
}

/* A cluster's nodes often go by their addresses, and share a certificate for the URL's name. */
static int accept_urls_name(int verified, X509_STORE_CTX *chain)
{
	const SSL *ssl = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
	const struct tls *tls = SSL_get_app_data(ssl);
	int error = X509_STORE_CTX_get_error(chain);

	if (verified || !*tls->name ||
	    (error != X509_V_ERR_HOSTNAME_MISMATCH && error != X509_V_ERR_IP_ADDRESS_MISMATCH) ||
	    X509_check_host(X509_STORE_CTX_get0_cert(chain), tls->name, 0, HOST_FLAGS, NULL) != 1)
		return verified;
	X509_STORE_CTX_set_error(chain, X509_V_OK);
	return 1;
}

/* The OpenSSL in a wheel knows only where the system that built it keeps its authorities. */
static int trust_system(SSL_CTX *context)
{
	static const char *const files[] = { "/etc/ssl/certs/ca-certificates.crt",
					     "/etc/pki/tls/certs/ca-bundle.crt",
					     "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem" };
	bool found = secure_getenv(X509_get_default_cert_file_env()) ||
		     secure_getenv(X509_get_default_cert_dir_env()) ||
		     !access(X509_get_default_cert_file(), R_OK);

	for (size_t i = 0; !found && i < ARRAY_SIZE(files); i++)
		found = SSL_CTX_load_verify_file(context, files[i]);
	if (!SSL_CTX_set_default_verify_paths(context))
		return fail(EIO, "cannot read the system's authorities: %s", take_reason());
	ERR_clear_error();
	return 0;
}

static int load_authorities(SSL_CTX *context, const struct url_tls *options)
{
	if (options->trusts_anyone)
		return 0;
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, accept_urls_name);
	if (!options->ca_certs.length && !options->ca_path.length)
		return trust_system(context);
	if (options->ca_certs.length && !SSL_CTX_load_verify_file(context, options->ca_certs.bytes))
		return unusable("ssl_ca_certs");
	if (options->ca_path.length && access(options->ca_path.bytes, X_OK))
		return fail(errno, "cannot use the ssl_ca_path of the store's URL: %m");
	if (options->ca_path.length && !SSL_CTX_load_verify_dir(context, options->ca_path.bytes))
		return unusable("ssl_ca_path");
	return 0;
}

static int load_identity(SSL_CTX *context, const struct url_tls *options)
{
	const struct url_text *key =
		options->keyfile.length ? &options->keyfile : &options->certfile;

	if (!options->certfile.length)
		return 0;
	/* Even an empty one, or OpenSSL would ask at the terminal. */
	SSL_CTX_set_default_passwd_cb_userdata(context, (void *)options->password.bytes);
	if (!SSL_CTX_use_certificate_chain_file(context, options->certfile.bytes))
		return unusable("ssl_certfile");
	if (!SSL_CTX_use_PrivateKey_file(context, key->bytes, SSL_FILETYPE_PEM) ||
	    !SSL_CTX_check_private_key(context))
		return unusable("ssl_keyfile or ssl_password");
	return 0;
}

int tls_open(const struct url *url, struct tls **result)
{
	struct tls *tls = *result = calloc(1, sizeof(*tls));

	if (!tls)
		return fail_no_memory();
	tls->url = url;
	copy_name(url->endpoint.host, tls->name);
	/* A process may exit while a store's thread is at work. */
	OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
	ERR_clear_error();
	tls->context = SSL_CTX_new(TLS_client_method());
	if (!tls->context)
		return fail(EIO, "cannot set TLS up: %s", take_reason());
	if (SSL_CTX_get_min_proto_version(tls->context) < TLS1_2_VERSION)
		SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION);
	/* Every reply gives its own length, so one that is cut short is noticed. */
	SSL_CTX_set_options(tls->context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_read_ahead(tls->context, 1);
	SSL_CTX_set_default_read_buffer_len(tls->context, BATCH_BYTES);
	return load_authorities(tls->context, &url->tls) ?: load_identity(tls->context, &url->tls);
}

void tls_close(struct tls *tls)
{
	if (tls)
		SSL_CTX_free(tls->context);
	free(tls);
}

static bool name_peer(struct tls *tls, SSL *ssl, const char *host)
{
	X509_VERIFY_PARAM *expected = SSL_get0_param(ssl);
	char name[HOST_MAX + 1];

	copy_name(host, name);
	if ((*name || *tls->name) && !SSL_set_tlsext_host_name(ssl, *name ? name : tls->name))
		return false;
	if (tls->url->tls.trusts_any_name)
		return true;
	X509_VERIFY_PARAM_set_hostflags(expected, HOST_FLAGS);
	return *name ? X509_VERIFY_PARAM_set1_host(expected, name, 0)
		     : X509_VERIFY_PARAM_set1_ip_asc(expected, host);
}

int tls_begin(struct tls *tls, int fd, const char *host, struct tls_session **result)
{
	struct tls_session *session = calloc(1, sizeof(*session));

	if (!session)
		return fail_no_memory();
	session->ssl = SSL_new(tls->context);
	session->output = session->ssl ? BIO_new(BIO_s_mem()) : NULL;
	if (session->output)
		SSL_set0_wbio(session->ssl, session->output);
	if (!session->output || !SSL_set_rfd(session->ssl, fd) ||
	    !SSL_set_app_data(session->ssl, tls) || !name_peer(tls, session->ssl, host)) {
		tls_end(session);
		return fail(ENOMEM, "cannot begin TLS: %s", take_reason());
	}
	SSL_set_connect_state(session->ssl);
	*result = session;
	return 0;
}

void tls_take_leave(struct tls_session *session)
{
	if (SSL_is_init_finished(session->ssl))
		SSL_shutdown(session->ssl);
	ERR_clear_error();
}

void tls_end(struct tls_session *session)
{
	if (session)
		SSL_free(session->ssl);
	free(session);
}

static int explain_protocol_error(const SSL *ssl)
{
	int reason = ERR_GET_REASON(ERR_peek_error());
	const char *words = take_reason();

	switch (reason) {
	case SSL_R_CERTIFICATE_VERIFY_FAILED:
		return fail(
			EACCES,
			"its certificate is not trusted: %s; it must be for this host, and from "
			"an authority of the system's or in the URL's ssl_ca_certs",
			X509_verify_cert_error_string(SSL_get_verify_result(ssl)));
	case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
	case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE: /* which is how TLS 1.2 says that */
	case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
	case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
	case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
	case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
	case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
	case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
	case SSL_R_TLSV1_ALERT_ACCESS_DENIED:
		return fail(EACCES,
			    "it refused this client: %s; name a certificate that it accepts with "
			    "the URL's ssl_certfile and ssl_keyfile",
			    words);
	default:
		if (SSL_get_finished(ssl, (char[1]){ 0 }, 0))
			return fail(EHOSTDOWN, "the connection broke: %s", words);
		return fail(EPROTO, "TLS failed: %s; if it has no TLS, use redis://", words);
	}
}

/* For a call that gave `result`. 0 at the end of the stream. */
static int explain(const struct tls_session *session, int result)
{
	int cause = errno;

	switch (SSL_get_error(session->ssl, result)) {
	case SSL_ERROR_WANT_READ:
		return -EAGAIN;
	case SSL_ERROR_ZERO_RETURN:
		return 0;
	case SSL_ERROR_SSL:
		return explain_protocol_error(session->ssl);
	default:
		ERR_clear_error();
		return fail(EHOSTDOWN, "the connection broke: %s", strerror(cause ?: ECONNRESET));
	}
}

int tls_shake_hands(struct tls_session *session)
{
	int result;

	ERR_clear_error();
	errno = 0;
	result = SSL_do_handshake(session->ssl);
	if (result == 1)
		return 0;
	return explain(session, result) ?: fail(EHOSTDOWN, "it closed the connection");
}

ssize_t tls_read(struct tls_session *session, struct iovec target)
{
	size_t got;

	ERR_clear_error();
	errno = 0;
	return SSL_read_ex(session->ssl, target.iov_base, target.iov_len, &got)
		       ? (ssize_t)got
		       : explain(session, 0);
}

static bool seal(struct tls_session *session, const char *bytes, size_t count)
{
	return !count || SSL_write_ex(session->ssl, bytes, count, &count);
}

/* Short parts share a record. */
ssize_t tls_write(struct tls_session *session, const struct iovec *parts, size_t count)
{
	char record[RECORD_BYTES];
	size_t taken = 0, gathered = 0;
	bool sound = true;

	ERR_clear_error();
	for (size_t i = 0; sound && i < count && taken < BATCH_BYTES; i++) {
		size_t bytes = min_u64(parts[i].iov_len, BATCH_BYTES - taken);

		taken += bytes;
		if (gathered + bytes > sizeof(record)) {
			sound = seal(session, record, gathered);
			gathered = 0;
		}
		if (bytes > sizeof(record)) {
			sound = sound && seal(session, parts[i].iov_base, bytes);
		} else {
			memcpy(record + gathered, parts[i].iov_base, bytes);
			gathered += bytes;
		}
	}
	if (sound && seal(session, record, gathered))
		return taken;
	return fail(EHOSTDOWN, "the connection broke: %s", take_reason());
}

struct iovec tls_output(const struct tls_session *session)
{
	char *start;
	size_t bytes = BIO_get_mem_data(session->output, &start);

	return (struct iovec){ bytes ? start + session->output_sent : NULL,
			       bytes - session->output_sent };
}

void tls_output_sent(struct tls_session *session, size_t bytes)
{
	session->output_sent += bytes;
	if (tls_output(session).iov_len)
		return;
	(void)BIO_reset(session->output);
	session->output_sent = 0;
}
