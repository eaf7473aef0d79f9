"""The CDK code that deploys a config."""

try:
    import aws_cdk
except ModuleNotFoundError:
    raise ModuleNotFoundError('The stacks need the extra "cdk": install sunward[cdk].') from None

from sunward_stacks.region import Region, add_stacks

__all__ = ["Region", "add_stacks"]
