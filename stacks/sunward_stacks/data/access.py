"""A table as one region sees it, and the IAM statements that let a function use it."""

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from sunward.config import Config

# Transactions have no action of their own: IAM checks each of their parts.
ITEM_ACTIONS = [
    "BatchGetItem",
    "BatchWriteItem",
    "ConditionCheckItem",
    "DeleteItem",
    "GetItem",
    "PutItem",
    "Query",
    "Scan",
    "UpdateItem",
]


def table_arn_prefix(scope: Construct) -> str:
    stack = Stack.of(scope)
    return f"arn:{stack.partition}:dynamodb:{stack.region}:{stack.account}:table/"


class Replica:
    """Named in the scope's own region, so stacks share no exports and no grant can stray."""

    def __init__(self, scope: Construct, name: str) -> None:
        self.name = name
        self.arn = table_arn_prefix(scope) + name
        self.indexes_arn = f"{self.arn}/index/*"

    def item_access(self, *more: str) -> iam.PolicyStatement:
        """The CDK splits a long policy only between statements, so each table has its own."""
        return iam.PolicyStatement(
            actions=[f"dynamodb:{action}" for action in (*ITEM_ACTIONS, "DescribeTable", *more)],
            resources=[self.arn, self.indexes_arn],
        )


def ownership_access(scope: Construct, config: Config) -> list[iam.PolicyStatement]:
    return [control_table_reading(scope, config)] if config.checks_ownership else []


def control_table_reading(scope: Construct, config: Config) -> iam.PolicyStatement:
    arn = Replica(scope, config.control_table_name).arn
    return iam.PolicyStatement(actions=["dynamodb:Scan"], resources=[arn])
