"""The invalidator: the function that reads the tables' streams."""

from collections.abc import Mapping

from aws_cdk import CustomResource, Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_event_sources as event_sources
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from sunward.config import Config
from sunward.protocol import STREAM_BATCH, Function
from sunward_stacks.custom_resources import find_streams
from sunward_stacks.data import key_access, stream_stamp_access
from sunward_stacks.functions import FunctionFactory, keep_active, live
from sunward_stacks.monitoring import alarm
from sunward_stacks.network import Placement

_STREAM_ACTIONS = [
    "dynamodb:DescribeStream",
    "dynamodb:GetRecords",
    "dynamodb:GetShardIterator",
    "dynamodb:ListStreams",
]


class InvalidatorFunction(Construct):
    """The function, its stream mappings, its queue of dropped batches and its alarms.

    `started_streams` has the resources that turn streams on, which must be deployed first.
    """

    def __init__(
        self,
        scope: Construct,
        factory: FunctionFactory,
        config: Config,
        placement: Placement | None,
        started_streams: Mapping[str, CustomResource],
    ) -> None:
        super().__init__(scope, "Invalidator")
        self.function = factory.function(self, "Handler", Function.INVALIDATOR, (), placement)
        if placement:
            keep_active(self.function, {"Records": []})
        # The Lambda service sends to this queue, under the function's role. The function does not,
        # so the VPC needs no route to SQS.
        self._dropped = sqs.Queue(
            self,
            "Dropped",
            retention_period=Duration.days(14),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
        self.stream_arns = find_streams(self, config, started_streams)
        region = Stack.of(self).region
        for name, table in config.followed_streams(region).items():
            self._follow(table, self.stream_arns[name])
        keys = key_access(self, config, config.followed_tables(region))
        for statement in (*keys, *stream_stamp_access(self, config)):
            self.function.add_to_role_policy(statement)
        self._add_alarms(config)

    def _follow(self, table: str, stream_arn: str) -> None:
        self.function.add_to_role_policy(
            iam.PolicyStatement(actions=_STREAM_ACTIONS, resources=[stream_arn])
        )
        lambda_.EventSourceMapping(
            # Keep this scope and id. A mapping with a new logical id loses its place in the stream.
            self.function,
            f"Stream-{table}",
            target=live(self.function),
            event_source_arn=stream_arn,
            # LATEST could miss the writes made in the minutes that a new mapping takes to start.
            starting_position=lambda_.StartingPosition.TRIM_HORIZON,
            batch_size=STREAM_BATCH,
            # Without this limit, a batch that keeps failing would block its shard for a day.
            max_record_age=Duration.hours(1),
            on_failure=event_sources.SqsDlq(self._dropped),
        )

    def _add_alarms(self, config: Config) -> None:
        caches = config.cache.engine.is_invalidated
        stamps = config.stream_stamped_tables(Stack.of(self).region)
        harm = ""
        if caches:
            harm += "Cached answers may be stale, at worst until their TTL. "
        if stamps:
            harm += "Sharded indexes may lack items that were written without Sunward. "
        minute = Duration.minutes(1)
        age = self.function.metric("IteratorAge", statistic="Maximum", period=minute)
        description = (
            f"The invalidator is over a minute behind. {harm}"
            f"Look in its log{', and check that the cache is up' if caches else ''}."
        )
        alarm(self, "Behind", age, description, minute.to_milliseconds(), periods=3)
        dropped = self._dropped.metric_approximate_number_of_messages_visible()
        description = (
            f"Stream records were dropped. {harm}"
            f"{'Run `sunward backfill` on those tables. ' if stamps else ''}"
            "The queue names the batches. Purge it to clear this alarm."
        )
        alarm(self, "DroppedRecords", dropped, description)
