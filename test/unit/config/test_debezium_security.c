/* The translation of a Java client's SASL and TLS keys to librdkafka properties. */
#include "support/connector_files.h"

#define PLAIN "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
#define OAUTH "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=a.OAuthBearerLoginModule required "
#define IAM "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required "
#define EIGHT_OPTIONS "a=1 a=1 a=1 a=1 a=1 a=1 a=1 a=1 "

static const struct file_case cases[] = {
    {.name = "a JAAS configuration on several lines",
     .worker_text = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n" PLAIN
                    "\\\n  username=\"a b\" \\\n  password=\"" PASSWORD ";=\\\\\"\";",
     .expected_lines = "kafka: security.protocol=SASL_SSL\n"
                       "kafka: sasl.mechanism=PLAIN\n"
                       "kafka: sasl.username=a b\n"
                       "kafka: sasl.password=hunter2;=\""},
    {.name = "a SCRAM module with single quotes and a variable",
     .environment = {"P=" PASSWORD},
     .worker_text = "producer.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
                    "password = '${env:P}' username=a;",
     .expected_lines = "kafka: sasl.username=a\nkafka: sasl.password=hunter2"},
    {.name = "a login module that flags override",
     .worker_text = "sasl.jaas.config=Krb5LoginModule required;",
     .flags = {"-Xsasl.password=b"},
     .expected_lines = "kafka: sasl.password=b"},
    {.name = "PEM stores",
     .worker_text = "ssl.truststore.type=pem\n"
                    "ssl.truststore.location=ca\n"
                    "ssl.keystore.type=PEM\n"
                    "ssl.keystore.location=me\n"
                    "ssl.endpoint.identification.algorithm=",
     .expected_lines = "kafka: ssl.ca.location=ca\n"
                       "kafka: ssl.certificate.location=me\n"
                       "kafka: ssl.key.location=me\n"
                       "kafka: ssl.endpoint.identification.algorithm=none"},
    {.name = "a PKCS12 key store",
     .worker_text = "ssl.keystore.location=me.p12\nssl.keystore.password=" PASSWORD,
     .expected_lines = "kafka: ssl.keystore.location=me.p12\nkafka: ssl.keystore.password=hunter2"},
    {.name = "a login module without a username",
     .worker_text = PLAIN "password=\"" PASSWORD "\";",
     .expected_error = "w.properties, line 1: sasl.jaas.config has no username or no password",
     .expected_hint = "Add both options, or set sasl.username and sasl.password with -X."},
    {.name = "a password file keeps the JAAS username",
     .worker_text = PLAIN "username=a;",
     .flags = {"--kafka-property-file=sasl.password=p"},
     .expected_lines = "kafka: sasl.username=a"},
    {.name = "an unsupported login module",
     .worker_text = "sasl.jaas.config=Krb5LoginModule required username=a password=" PASSWORD ";",
     .expected_error =
         "w.properties, line 1: sasl.jaas.config is not a login module for PLAIN, SCRAM, OAUTHBEARER or MSK's IAM",
     .expected_hint = "Remove the key, and set librdkafka's sasl.* properties with -X."},
    {.name = "too many options",
     .worker_text = PLAIN EIGHT_OPTIONS EIGHT_OPTIONS EIGHT_OPTIONS EIGHT_OPTIONS "a=1;",
     .expected_error = "w.properties, line 1: sasl.jaas.config has more than 32 options",
     .expected_hint = "Use fewer options."},
    {.name = "Apache Kafka's OAuth options",
     .worker_text =
         OAUTH "clientId=a clientSecret=b scope='c d' extension_logicalCluster=e extension_identityPoolId=f;\n"
               "sasl.oauthbearer.token.endpoint.url=https://id.invalid/",
     .expected_lines = "kafka: sasl.oauthbearer.client.id=a\nkafka: sasl.oauthbearer.client.secret=b\n"
                       "kafka: sasl.oauthbearer.scope=c d\n"
                       "kafka: sasl.oauthbearer.extensions=logicalCluster=e,identityPoolId=f\n"
                       "kafka: sasl.oauthbearer.token.endpoint.url=https://id.invalid/"},
    {.name = "OAuth credentials as separate keys",
     .worker_text = OAUTH ";\nsasl.oauthbearer.client.credentials.client.id=a\n"
                          "sasl.oauthbearer.client.credentials.client.secret=b",
     .expected_lines = "kafka: sasl.oauthbearer.client.id=a\nkafka: sasl.oauthbearer.client.secret=b"},
    {.name = "Strimzi's OAuth options",
     .worker_text = OAUTH "oauth.client.id=a oauth.client.secret=b oauth.token.endpoint.uri=\"https://id.invalid/\";",
     .expected_lines = "kafka: sasl.oauthbearer.client.id=a\nkafka: sasl.oauthbearer.client.secret=b\n"
                       "kafka: sasl.oauthbearer.token.endpoint.url=https://id.invalid/"},
    {.name = "MSK's mechanism",
     .worker_text = "sasl.mechanism=AWS_MSK_IAM\n" IAM ";",
     .expected_lines = "kafka: sasl.mechanism=OAUTHBEARER"},
    {.name = "a role to assume",
     .worker_text = IAM "awsRoleArn=\"arn:aws:iam::1:role/a\";",
     .expected_error = "w.properties, line 1: sasl.jaas.config has awsRoleArn, but walrelay reads AWS credentials only "
                       "from its environment",
     .expected_hint = "Run walrelay under that identity, and pass --kafka-auth msk-iam."},
    {.name = "--kafka-auth msk-iam overrides the role to assume",
     .worker_text = IAM "awsRoleArn=\"arn:aws:iam::1:role/a\";",
     .flags = {"--kafka-auth=msk-iam"},
     .absent_text = "sasl"},
    {.name = "a trust store with any extension",
     .worker_text = "ssl.truststore.location=ca.jks\nssl.truststore.password=" PASSWORD,
     .expected_lines = "kafka: ssl.truststore.location=ca.jks\nkafka: ssl.truststore.password=hunter2"},
    {.name = "PEM flags replace the stores",
     .worker_text = "ssl.truststore.location=ca.jks\nssl.keystore.location=me.jks",
     .flags = {"-Xssl.ca.location=ca.pem", "-Xssl.key.location=me.pem"},
     .absent_text = "jks"},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, file_case_check);
    return suite_run(&suite, "debezium_security");
}
