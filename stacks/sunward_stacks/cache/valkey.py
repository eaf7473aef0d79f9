"""The cache of `engine = "valkey"`, in ElastiCache."""

import hashlib
from collections.abc import Sequence
from typing import Any

from aws_cdk import ArnFormat, CfnUpdatePolicy, Stack
from aws_cdk import aws_elasticache as elasticache
from aws_cdk import aws_iam as iam
from constructs import Construct

from sunward.config import Config
from sunward.core import WAITING_TAG
from sunward.protocol import EVERYTHING, Grant
from sunward.runtime import Variable
from sunward_stacks.cache.access import CacheAccess
from sunward_stacks.network import Network

_ENGINE = "valkey"
_ENGINE_VERSION = "8.2"
_PARAMETER_FAMILY = "valkey8"
_PORT = 6379

# The commands that each cache user may run. @connection covers what a client sends by itself:
# HELLO, PING, READONLY, ASKING and COMMAND. +eval does not let a reader write, because Valkey
# checks each command in a script against the user's permissions.
_TO_READ = "-@all +@connection -@dangerous +cluster|slots +info +get +mget +eval"
_TO_WRITE = "+set +del +unlink +scan +time +pexpireat +persist +incrby +pexpire"
_TO_SAMPLE = "+zadd +zrem +zmscore +zrange +zremrangebyrank"


class ValkeyResources(Construct):
    """A replication group of primaries and read replicas. A client needs `access` to reach it."""

    def __init__(self, scope: Construct, config: Config, network: Network) -> None:
        super().__init__(scope, "Cache")
        name, cache = config.name, config.cache
        self._config = config
        self._is_cluster = cache.is_cluster
        # One deploy cannot change the cluster mode of a replication group or of its parameter
        # group. So each mode has its own ids, and changing the mode creates a new cache and then
        # deletes the old one.
        mode = "Sharded" if self._is_cluster else ""
        self._group_id = f"{name}-shards" if self._is_cluster else f"{name}-cache"
        self._user_id = f"{name}-functions"
        self._security_group = network.security_group(self, "SecurityGroup", "Sunward cache")
        subnet_group = elasticache.CfnSubnetGroup(
            self,
            "Subnets",
            description="Sunward cache",
            subnet_ids=[subnet.subnet_id for subnet in network.inner_subnets],
        )
        parameters = elasticache.CfnParameterGroup(
            self,
            f"{mode}Parameters",
            description="Sunward cache",
            cache_parameter_group_family=_PARAMETER_FAMILY,
            # The default policy never evicts a key that has no TTL.
            properties={"maxmemory-policy": "allkeys-lru"}
            | ({"cluster-enabled": "yes"} if self._is_cluster else {}),
        )
        self._role_creators = [subnet_group, parameters]
        # A Valkey user group needs no "default" user, unlike a Redis one. Leaving that user out
        # disables it.
        self._users = elasticache.CfnUserGroup(
            self,
            "Users",
            engine=_ENGINE,
            user_group_id=f"{name}-cache",
            user_ids=[self._user("User", self._user_id, ["*"]).ref],
        )
        has_replicas = cache.chosen_nodes > 1
        self._nodes = elasticache.CfnReplicationGroup(
            self,
            f"{mode}Nodes",
            replication_group_id=self._group_id,
            replication_group_description="Sunward cache",
            engine=_ENGINE,
            engine_version=_ENGINE_VERSION,
            cache_node_type=cache.chosen_node_type,
            **self._layout(),
            automatic_failover_enabled=has_replicas,
            multi_az_enabled=has_replicas,
            port=_PORT,
            cache_subnet_group_name=subnet_group.ref,
            cache_parameter_group_name=parameters.ref,
            security_group_ids=[self._security_group.security_group_id],
            at_rest_encryption_enabled=True,
            transit_encryption_enabled=True,
            user_group_ids=[self._users.ref],
        )
        if self._is_cluster:
            self._nodes.cfn_options.update_policy = CfnUpdatePolicy(use_online_resharding=True)

    def access(self, grant: Grant = EVERYTHING) -> CacheAccess:
        """Returns what a client needs to connect as the cache user for `grant`."""
        user = self._user_id if grant == EVERYTHING else self._confined_user(grant)
        urls = {name: f"valkeys://{user}@{host}:{_PORT}" for name, host in self._hosts().items()}
        arns = [self._arn("replicationgroup", self._group_id), self._arn("user", user)]
        return CacheAccess(
            urls | {Variable.CACHE_IAM: self._group_id},
            iam.PolicyStatement(actions=["elasticache:Connect"], resources=arns),
            self._security_group,
            _PORT,
            "Valkey",
        )

    def _layout(self) -> dict[str, Any]:
        if not self._is_cluster:
            return {"num_cache_clusters": self._config.cache.chosen_nodes}
        return {
            "cluster_mode": "enabled",
            "num_node_groups": self._config.cache.node_groups,
            "replicas_per_node_group": self._config.cache.chosen_nodes - 1,
        }

    def _hosts(self) -> dict[str, str]:
        """Returns the cache's hosts, by environment variable.

        Each cluster mode has its own endpoints, and CloudFormation fails on a reference to the
        other mode's.
        """
        if self._is_cluster:
            return {Variable.CACHE_URL: self._nodes.attr_configuration_end_point_address}
        hosts = {Variable.CACHE_URL: self._nodes.attr_primary_end_point_address}
        if self._config.cache.read_from_replicas:
            hosts[Variable.CACHE_READER_URL] = self._nodes.attr_reader_end_point_address
        return hosts

    def _confined_user(self, grant: Grant) -> str:
        """Returns the id of the cache user for a narrow grant, and adds that user the first time.

        The user may use only its tables' keys and the count of waiting writes.
        """
        digest = hashlib.sha256(grant.joined_tables.encode()).hexdigest()[:8]
        kind, prefix = ("read", "Reader") if grant.read_only else ("only", "User")
        user_id, id = f"{self._config.name}-{kind}-{digest}", f"{prefix}-{digest}"
        if not self.node.try_find_child(id):
            names = map(self._config.physical_name, grant.tables)
            keys = [*(f"*:table/{name}:*" for name in names), f"*:{WAITING_TAG}:*"]
            user = self._user(id, user_id, keys if grant.tables else ["*"], grant.read_only)
            self._users.user_ids = [*self._users.user_ids, user.ref]
        return user_id

    def _user(
        self, id: str, user_id: str, keys: Sequence[str], read_only: bool = False
    ) -> elasticache.CfnUser:
        """Adds a cache user. `keys` are the patterns of the keys that it may use."""
        commands = [_TO_READ] if read_only else [_TO_READ, _TO_WRITE]
        if user_id == self._user_id:  # only Sunward's functions keep the keys of recent writes
            commands.append(_TO_SAMPLE)
        user = elasticache.CfnUser(
            self,
            id,
            engine=_ENGINE,
            user_id=user_id,
            user_name=user_id,  # IAM authentication needs the two to be equal
            authentication_mode={"Type": "iam"},
            access_string=" ".join(["on", *(f"~sunward:{each}" for each in keys), *commands]),
        )
        # A user needs ElastiCache's service-linked role. In a new account, creating the subnet
        # group or the parameter group creates that role.
        user.node.add_dependency(*self._role_creators)
        return user

    def _arn(self, kind: str, name: str) -> str:
        return Stack.of(self).format_arn(
            service="elasticache",
            resource=kind,
            resource_name=name,
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
