#include "keystore.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include "conf_property.h"
#include "walrelay/base/buffer.h"
#include "walrelay/base/encoding.h"
#include "walrelay/base/file.h"

#define JKS_MAGIC "\xfe\xed\xfe\xed"
#define JCEKS_MAGIC "\xce\xce\xce\xce"

/* The names of the properties that belong to one type of store. */
struct store_type {
    const char *location_property;
    const char *password_property;
    const char *certificates_property; /* receives the certificates as PEM */
    const char *key_property;          /* receives the private key as PEM; nullptr for a trust store */
    const char *pem_file_properties;   /* what a user who has PEM files sets instead; for a hint */
};

/* librdkafka does not read trust stores. It reads key stores, but ignores their certificate chain and does not report
 * why one cannot be read. */
static const struct store_type store_types[] = {
    {
        .location_property = "ssl.truststore.location",
        .password_property = "ssl.truststore.password",
        .certificates_property = "ssl.ca.pem",
        .pem_file_properties = "ssl.ca.location",
    },
    {
        .location_property = "ssl.keystore.location",
        .password_property = "ssl.keystore.password",
        .certificates_property = "ssl.certificate.pem",
        .key_property = "ssl.key.pem",
        .pem_file_properties = "ssl.certificate.location and ssl.key.location",
    },
};

struct store_contents {
    EVP_PKEY *private_key;
    X509 *certificate; /* the one that matches `private_key` */
    STACK_OF(X509) * other_certificates;
};

bool keystore_handles_property(const char *name) {
    for (size_t i = 0; i < COUNT_OF(store_types); i++) {
        const struct store_type *type = &store_types[i];
        if (strcmp(name, type->location_property) == 0 || strcmp(name, type->password_property) == 0) return true;
    }
    return false;
}

static bool reject_format(const struct store_type *type, const char *path, const char *problem, struct error *error) {
    struct buffer quoted_path = {};
    buffer_append_shell_argument(&quoted_path, path);
    error_set(error, ERROR_USAGE, "%s %s", path, problem);
    error_set_hint(error,
                   "Convert it with `keytool -importkeystore -srckeystore %s -destkeystore %s.p12 -deststoretype "
                   "PKCS12` of Java 17 or later, and set %s to the new file.",
                   buffer_get_string(&quoted_path), buffer_get_string(&quoted_path), type->location_property);
    buffer_free(&quoted_path);
    return false;
}

/* Sets `property` to the text in `pem`, and empties `pem`. */
static void move_pem_to_property(rd_kafka_conf_t *conf, const char *property, BIO *pem) {
    char *text;
    BIO_write(pem, "", 1);
    BIO_get_mem_data(pem, &text);
    conf_set_unchecked(conf, property, text);
    BIO_reset(pem);
}

static void set_pem_properties(rd_kafka_conf_t *conf, const struct store_type *type,
                               const struct store_contents *contents) {
    BIO *pem = BIO_new(BIO_s_mem());
    if (contents->certificate) PEM_write_bio_X509(pem, contents->certificate);
    for (int i = 0; i < sk_X509_num(contents->other_certificates); i++)
        PEM_write_bio_X509(pem, sk_X509_value(contents->other_certificates, i));
    move_pem_to_property(conf, type->certificates_property, pem);

    bool should_set_key = type->key_property && contents->private_key;
    if (should_set_key && PEM_write_bio_PrivateKey(pem, contents->private_key, nullptr, nullptr, 0, nullptr, nullptr))
        move_pem_to_property(conf, type->key_property, pem);
    BIO_free(pem);
}

static bool has_required_entries(const struct store_type *type, const struct store_contents *contents) {
    if (type->key_property) return contents->private_key && contents->certificate;
    return contents->certificate || sk_X509_num(contents->other_certificates) > 0;
}

static bool load_pkcs12(rd_kafka_conf_t *conf, const struct store_type *type, PKCS12 *pkcs12, const char *path,
                        const char *password, struct error *error) {
    struct store_contents contents = {};
    if (!PKCS12_parse(pkcs12, password, &contents.private_key, &contents.certificate, &contents.other_certificates)) {
        if (password && ERR_GET_REASON(ERR_peek_last_error()) != PKCS12_R_MAC_VERIFY_FAILURE)
            return reject_format(type, path, "is encrypted with an algorithm that OpenSSL does not support", error);
        error_set(error, ERROR_USAGE, "the password for %s is incorrect", path);
        return error_set_hint(error, "Correct %s.", type->password_property);
    }

    bool is_complete = has_required_entries(type, &contents);
    set_pem_properties(conf, type, &contents);
    EVP_PKEY_free(contents.private_key);
    X509_free(contents.certificate);
    sk_X509_pop_free(contents.other_certificates, X509_free);
    if (is_complete) return true;

    error_set(error, ERROR_USAGE, "%s holds no %s", path,
              type->key_property ? "key with its certificate" : "certificate");
    return error_set_hint(error, "Check that the key store and the trust store are not swapped.");
}

static bool load_store(rd_kafka_conf_t *conf, const struct store_type *type, struct user_properties *properties,
                       struct error *error) {
    const char *path = user_properties_find(properties, type->location_property);
    if (!path) return true;
    struct slice bytes = file_read(&properties->arena, path, error);
    if (!bytes.ptr) return false;
    if (string_starts_with(bytes.ptr, JKS_MAGIC) || string_starts_with(bytes.ptr, JCEKS_MAGIC))
        return reject_format(type, path, "is a JKS store, and walrelay reads PKCS#12", error);

    const unsigned char *der = (const unsigned char *)bytes.ptr;
    PKCS12 *pkcs12 = d2i_PKCS12(nullptr, &der, (long)bytes.len);
    bool is_loaded = false;
    if (pkcs12) {
        is_loaded =
            load_pkcs12(conf, type, pkcs12, path, user_properties_find(properties, type->password_property), error);
    } else {
        error_set(error, ERROR_USAGE, "%s is not a PKCS#12 store", path);
        error_set_hint(error, "For PEM, give -X %s instead.", type->pem_file_properties);
    }
    PKCS12_free(pkcs12);
    /* libpq and librdkafka would report an entry left in this thread's OpenSSL error queue as their own failure. */
    ERR_clear_error();
    return is_loaded;
}

bool keystore_configure(rd_kafka_conf_t *conf, struct user_properties *properties, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(store_types); i++) {
        const struct store_type *type = &store_types[i];
        if (!load_store(conf, type, properties, error)) return error_add_context(error, "%s", type->location_property);
    }
    return true;
}
