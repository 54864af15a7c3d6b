#include "cluster/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "util/memory.h"

static bool is_address(const char *host)
{
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    const bool parses = address;

    ASN1_OCTET_STRING_free(address);
    return parses;
}

static bool is_for(X509 *certificate, const char *host)
{
    if (is_address(host))
        return X509_check_ip_asc(certificate, host, 0) == 1;
    return X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL) == 1;
}

/* OpenSSL's own check of names cannot take "this name or that address". */
static int check_name(int is_trusted, X509_STORE_CTX *chain)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct tls_names *names = SSL_get_app_data(session);
    X509 *certificate = X509_STORE_CTX_get0_cert(chain);

    if (!is_trusted || is_for(certificate, names->configured) || is_for(certificate, names->node))
        return is_trusted;
    X509_STORE_CTX_set_error(chain, X509_V_ERR_HOSTNAME_MISMATCH);
    return false;
}

static enum result trust_file(SSL_CTX *context, const char *path)
{
    struct stat status;

    if (stat(path, &status) || access(path, R_OK))
        return BAD_INPUT("cannot read '%s', given as --redis-ca: %m", path);
    if (!S_ISREG(status.st_mode) || !SSL_CTX_load_verify_file(context, path))
        return BAD_INPUT("'%s', given as --redis-ca, is not a file of certificates in PEM format",
                         path);
    /* So the file may hold an intermediate authority without its root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return RESULT_OK;
}

enum result tls_open(const char *ca_file, SSL_CTX **context)
{
    *context = SSL_CTX_new(TLS_client_method());
    if (!*context || !SSL_CTX_set_min_proto_version(*context, TLS1_2_VERSION) ||
        (!ca_file && !SSL_CTX_set_default_verify_paths(*context)))
        return FAIL("cannot set up TLS: %s", ERR_reason_error_string(ERR_get_error()) ?: "");
    SSL_CTX_set_verify(*context, SSL_VERIFY_PEER, check_name);
    return ca_file ? trust_file(*context, ca_file) : RESULT_OK;
}

SSL *tls_begin(SSL_CTX *context, const struct tls_names *names)
{
    const char *host = is_address(names->node) ? names->configured : names->node;
    SSL *session = SSL_new(context);

    if (session)
        SSL_set_app_data(session, names);
    if (session && !is_address(host))
        SSL_set_tlsext_host_name(session, host);
    ERR_clear_error();
    return session;
}

char *tls_fault(const SSL *session, unsigned long error)
{
    const long verdict = SSL_get_verify_result(session);
    const char *reason = ERR_reason_error_string(error);

    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH)
        return format_text("Redis's certificate is for another name than the URL's");
    if (verdict != X509_V_OK)
        return format_text("Redis's certificate: %s", X509_verify_cert_error_string(verdict));
    return reason && ERR_GET_REASON(error) != SSL_R_UNEXPECTED_EOF_WHILE_READING
               ? format_text("TLS: %s", reason)
               : NULL;
}
