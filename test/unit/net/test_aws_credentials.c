/* Tests only the functions that do no I/O: no request is sent to any of these URLs. */
#include "walrelay/net/aws_credentials.h"

#include "support/suite.h"

#define FULL_URI "AWS_CONTAINER_CREDENTIALS_FULL_URI="
#define RELATIVE_URI "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI="
#define NO_TLS_MESSAGE "AWS_CONTAINER_CREDENTIALS_FULL_URI names a remote host without https://"

struct environment_case {
    const char *name;
    char *environment[3];
    const char *host;
    const char *region;
    const char *expected; /* the result, or the error's message */
};

static const struct environment_case region_cases[] = {
    {.name = "region in an RDS host",
     .environment = {"AWS_REGION=us-east-1"},
     .expected = "eu-west-1",
     .host = "db.c9akciq32.eu-west-1.rds.amazonaws.com"},
    {.name = "region in an MSK host",
     .expected = "us-gov-west-1",
     .host = "b-1.a-2.x.c2.kafka.us-gov-west-1.amazonaws.com:9098,b-2:9098"},
    {.name = "region in an MSK Serverless host",
     .expected = "ap-south-2",
     .host = "boot-a1.c1.kafka-serverless.ap-south-2.amazonaws.com:9098"},
    {.name = "region in a host in China", .expected = "cn-north-1", .host = "db.x.rds.cn-north-1.amazonaws.com.cn"},
    {.name = "the explicit region takes precedence",
     .expected = "eu-north-1",
     .host = "db.x.eu-west-1.rds.amazonaws.com",
     .region = "eu-north-1"},
    {.name = "region from AWS_REGION",
     .environment = {"AWS_DEFAULT_REGION=a-1", "AWS_REGION= b-1\r"},
     .expected = "b-1",
     .host = "db-1.invalid"},
    {.name = "region from AWS_DEFAULT_REGION",
     .environment = {"AWS_DEFAULT_REGION=a-1", "AWS_REGION="},
     .expected = "a-1"},
    {.name = "no region",
     .expected = "the AWS region is in neither the host name nor AWS_REGION",
     .host = ".amazonaws.com"},
    {.name = "a region with URL syntax is rejected",
     .expected = "\"a.invalid/\" is not the name of an AWS region",
     .region = "a.invalid/"},
};

static const struct environment_case sts_url_cases[] = {
    {.name = "regional STS endpoint", .expected = "https://sts.eu-west-1.amazonaws.com/", .region = "eu-west-1"},
    {.name = "STS endpoint in China", .expected = "https://sts.cn-north-1.amazonaws.com.cn/", .region = "cn-north-1"},
    {.name = "AWS_ENDPOINT_URL_STS takes precedence",
     .environment = {"AWS_ENDPOINT_URL=a", "AWS_ENDPOINT_URL_STS=b"},
     .expected = "b",
     .region = "eu-west-1"},
};

static const struct environment_case container_url_cases[] = {
    {.name = "the relative URI takes precedence",
     .environment = {FULL_URI "https://a.invalid/", RELATIVE_URI "/v2/id"},
     .expected = "http://169.254.170.2/v2/id"},
    {.name = "the relative URI cannot change the host",
     .environment = {RELATIVE_URI "@a.invalid"},
     .expected = "http://169.254.170.2/@a.invalid"},
    {.name = "the EKS agent",
     .environment = {FULL_URI "http://169.254.170.23/v1"},
     .expected = "http://169.254.170.23/v1"},
    {.name = "loopback", .environment = {FULL_URI "http://127.0.0.2:1/"}, .expected = "http://127.0.0.2:1/"},
    {.name = "IPv6 loopback", .environment = {FULL_URI "http://[::1]:1/"}, .expected = "http://[::1]:1/"},
    {.name = "any host with TLS", .environment = {FULL_URI "https://a.invalid/"}, .expected = "https://a.invalid/"},
    {.name = "a remote host without TLS", .environment = {FULL_URI "http://a.invalid/"}, .expected = NO_TLS_MESSAGE},
    {.name = "a host name with a loopback prefix",
     .environment = {FULL_URI "http://127.0.0.1.invalid/"},
     .expected = NO_TLS_MESSAGE},
    {.name = "localhost as the user name",
     .environment = {FULL_URI "http://localhost@a.invalid/"},
     .expected = NO_TLS_MESSAGE},
    {.name = "no container variables", .expected = "there are no AWS credentials"},
};

static void check_region(void **state) {
    const struct environment_case *row = *state;
    struct arena arena = {};
    struct error error;
    const char *region = aws_resolve_region(&arena, row->region, row->host, row->environment, &error);
    assert_string_equal(region ? region : error.message, row->expected);
    arena_free(&arena);
}

static void check_sts_url(void **state) {
    const struct environment_case *row = *state;
    struct arena arena = {};
    assert_string_equal(aws_get_sts_url(&arena, row->region, row->environment), row->expected);
    arena_free(&arena);
}

static void check_container_url(void **state) {
    const struct environment_case *row = *state;
    struct arena arena = {};
    struct error error;
    const char *url = aws_get_container_url(&arena, row->environment, &error);
    assert_string_equal(url ? url : error.message, row->expected);
    arena_free(&arena);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, region_cases, check_region);
    SUITE_ADD_TABLE(&suite, sts_url_cases, check_sts_url);
    SUITE_ADD_TABLE(&suite, container_url_cases, check_container_url);
    return suite_run(&suite, "aws_credentials");
}
