"""A broker with users and ACLs. The tests' own clients use the PLAINTEXT listener, as a super user."""

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from harness.kafka import Kafka
from harness.server import HOST, reserve_port
from harness.wait import wait_until

USER, PASSWORD = "relay", "only-for-tests"


class AclKafka(Kafka):
    def __init__(self) -> None:
        super().__init__()
        [broker] = self.brokers
        self.address = f"{HOST}:{reserve_port()}"
        jaas_config = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        self.settings |= {
            "listeners": f"PLAINTEXT://{broker.address},CONTROLLER://{broker.controller_address},USERS://{self.address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT",
            "listener.name.users.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.users.plain.sasl.jaas.config": jaas_config,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        properties = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN"]
        properties += [f"sasl.username={USER}", f"sasl.password={PASSWORD}"]
        self.authentication_flags = [word for each in properties for word in ("-X", each)]

    def grant(self, resource: str, prefix: str, *operations: str) -> None:
        """`resource` is TOPIC or TRANSACTIONAL_ID. Each of Read and Write implies Describe."""
        for operation in operations:
            acl = _build_acl(resource, prefix, operation)
            [creation] = self.admin.create_acls([AclBinding(*acl)]).values()
            creation.result()
            wait_until("the ACL to apply", lambda acl=acl: self.admin.describe_acls(AclBindingFilter(*acl)).result())

    def revoke(self, resource: str = "ANY", prefix: str | None = None, operation: str = "ANY") -> None:
        acls = AclBindingFilter(*_build_acl(resource, prefix, operation))
        self.admin.delete_acls([acls])[acls].result()
        wait_until("the ACLs to be deleted", lambda: not self.admin.describe_acls(acls).result())


def _build_acl(resource: str, prefix: str | None, operation: str) -> tuple:
    resource_pattern = ResourceType[resource], prefix, ResourcePatternType.PREFIXED
    return *resource_pattern, f"User:{USER}", "*", AclOperation[operation], AclPermissionType.ALLOW
