"""Global Accelerator: static addresses that lead to the nearest healthy balancer."""

from collections.abc import Iterator

from aws_cdk import Fn
from aws_cdk import aws_globalaccelerator as ga
from aws_cdk import aws_route53_targets as targets
from constructs import Construct

from sunward.config import Config
from sunward.config.schema import DomainConfig
from sunward_stacks.front_door.lanes import Lane, lanes
from sunward_stacks.front_door.outputs import from_region, publish
from sunward_stacks.front_door.records import DnsRecord, alias

_ZONE = targets.GlobalAcceleratorDomainTarget.GLOBAL_ACCELERATOR_ZONE_ID


def accelerator_records(
    scope: Construct, config: Config, domain: DomainConfig
) -> Iterator[DnsRecord]:
    for lane in lanes(config):
        accelerator = _accelerator(Construct(scope, lane.id), config, lane)
        addresses = Fn.join(",", accelerator.attr_ipv4_addresses)
        for access in lane.accesses:
            publish(scope, f"{access.title()}Addresses", addresses, "Static, for allow lists")
            yield alias(domain.names[access], accelerator.attr_dns_name, _ZONE)


def _accelerator(scope: Construct, config: Config, lane: Lane) -> ga.CfnAccelerator:
    accelerator = ga.CfnAccelerator(scope, "Accelerator", name=f"{config.name}-{lane.id.lower()}")
    listener = ga.CfnListener(
        scope,
        "Listener",
        accelerator_arn=accelerator.ref,
        protocol="TCP",
        port_ranges=[ga.CfnListener.PortRangeProperty(from_port=443, to_port=443)],
    )
    for region in config.regions:
        balancer = ga.CfnEndpointGroup.EndpointConfigurationProperty(
            endpoint_id=from_region(config, region, lane.balancer_output),
            client_ip_preservation_enabled=True,  # an internal balancer requires it
        )
        ga.CfnEndpointGroup(
            scope,
            region,
            listener_arn=listener.ref,
            endpoint_group_region=region,
            endpoint_configurations=[balancer],
        )
    return accelerator
