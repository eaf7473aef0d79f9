"""The cache of `engine = "dax"`."""

import hashlib
import math

from aws_cdk import Stack
from aws_cdk import aws_dax as dax
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from constructs import Construct

from sunward.config import Config
from sunward.protocol import EVERYTHING, Grant
from sunward.runtime import Variable
from sunward_stacks.cache.access import CacheAccess
from sunward_stacks.data import item_access, item_actions, receipts_access
from sunward_stacks.monitoring import alarm, metric_of
from sunward_stacks.network import Network

_TLS_PORT = 9111
_LONGEST_NAME = 20

# The actions that the DAX client calls by itself, to find nodes and to learn keys and attribute
# names.
_PROTOCOL_ACTIONS = ["DefineAttributeList", "DefineAttributeListId", "DefineKeySchema", "Endpoints"]


class DaxResources(Construct):
    """A DAX cluster: a primary and its read replicas, which DAX spreads over the subnets' zones."""

    def __init__(self, scope: Construct, config: Config, network: Network) -> None:
        super().__init__(scope, "Dax")
        name, cache = config.name, config.cache
        self._security_group = network.security_group(self, "SecurityGroup", "Sunward DAX")
        # AWS does not say whether this group applies to traffic between the nodes, so allow that
        # traffic.
        self._security_group.connections.allow_internally(ec2.Port.all_tcp(), "Other nodes")
        self._security_group.add_egress_rule(ec2.Peer.any_ipv4(), ec2.Port.HTTPS, "DynamoDB")
        subnet_group = dax.CfnSubnetGroup(
            self,
            "Subnets",
            subnet_group_name=f"{name}-cache",
            description="Sunward DAX",
            subnet_ids=[subnet.subnet_id for subnet in network.inner_subnets],
        )
        # Round up to milliseconds. A small TTL must not become 0, which has a special meaning in
        # DAX.
        items, queries = (math.ceil(ttl * 1000) for ttl in (cache.item_ttl, cache.query_ttl))
        # A parameter group in use cannot be changed. With the TTLs in its name, new TTLs make a new
        # group.
        parameters_name = f"{name}-items-{items}-queries-{queries}"
        parameters = dax.CfnParameterGroup(
            self,
            "Parameters",
            parameter_group_name=parameters_name,
            description="Sunward DAX",
            parameter_name_values={
                "record-ttl-millis": str(items),
                "query-ttl-millis": str(queries),
            },
        )
        role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("dax.amazonaws.com"))
        # DAX needs the uncached tables too: a batch or a transaction goes through DAX if any of its
        # tables is cached.
        for statement in item_access(self, config):
            role.add_to_policy(statement)
        if config.has_receipts:  # DAX learns each table's key by describing the table
            role.add_to_policy(receipts_access(self, config, "DescribeTable"))
        self._name = _cluster_name(name, cache.chosen_node_type, parameters_name)
        self._cluster = dax.CfnCluster(
            self,
            "Cluster",
            cluster_name=self._name,
            description=f"Sunward: the cache of {name}",
            node_type=cache.chosen_node_type,
            replication_factor=cache.chosen_nodes,
            iam_role_arn=role.role_arn,
            subnet_group_name=subnet_group.ref,
            parameter_group_name=parameters.ref,
            security_group_ids=[self._security_group.security_group_id],
            sse_specification=dax.CfnCluster.SSESpecificationProperty(sse_enabled=True),
            cluster_endpoint_encryption_type="TLS",
        )
        # Wait also for the role's policies and the group's rules, which are separate resources.
        self._cluster.node.add_dependency(role, self._security_group)
        self._add_alarm()

    def access(self, grant: Grant = EVERYTHING) -> CacheAccess:
        arn = Stack.of(self).format_arn(service="dax", resource="cache", resource_name=self._name)
        actions = [f"dax:{action}" for action in (*item_actions(grant), *_PROTOCOL_ACTIONS)]
        return CacheAccess(
            {Variable.CACHE_URL: self._cluster.attr_cluster_discovery_endpoint_url},
            iam.PolicyStatement(actions=actions, resources=[arn]),
            self._security_group,
            _TLS_PORT,
            "DAX",
            identity=self._name,
        )

    def _add_alarm(self) -> None:
        metric = metric_of("AWS/DAX", "ThrottledRequestCount", {"ClusterId": self._name})
        description = (
            "DAX is throttling requests. If its CPU is high, add nodes for reads or choose a "
            "larger node type for writes. If not, look at the tables' own throttling."
        )
        alarm(self, "Throttling", metric, description, periods=5, breaches=3)


def _cluster_name(name: str, *immutable: str) -> str:
    """Returns a name that changes whenever one of the `immutable` settings does.

    Such a change replaces the cluster, and CloudFormation needs a new name for the replacement.
    """
    digest = hashlib.sha256(repr((name, *immutable)).encode()).hexdigest()[:6]
    return f"{name[: _LONGEST_NAME - len(digest) - 1].rstrip('-')}-{digest}"
