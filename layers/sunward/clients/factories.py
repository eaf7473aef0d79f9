"""`sunward.client` and `sunward.resource`."""

import logging
import os
from dataclasses import replace
from functools import partial
from typing import Any

import boto3

from sunward.clients import adapter
from sunward.clients.deadlines import current_deadline
from sunward.clients.discovery import DiscoveredCatalog
from sunward.clients.handler import CallHandler
from sunward.clients.options import Cache, TableCache, cache_settings, caching_of
from sunward.core import Meter, Table, unmetered
from sunward.runtime import TABLE_ARN_PREFIX_VARIABLE, TIMEOUTS, Assembly, Settings, load_settings

logger = logging.getLogger("sunward")


def client(
    service_name: str = "dynamodb",
    *,
    cache: str | Cache | None = None,
    session: boto3.Session | None = None,
    on_metric: Meter | None = None,
    **boto3_arguments: Any,
) -> Any:
    """A boto3 DynamoDB client whose item operations go through Sunward. Making it does no I/O.

    In a function that a stack has connected, it needs no arguments. Anywhere else, give `cache`.
    `on_metric` is called with each metric's name, value and dimensions. Other arguments are
    `boto3.client`'s.
    """
    return _make("client", service_name, cache, session, on_metric, boto3_arguments)


def resource(
    service_name: str = "dynamodb",
    *,
    cache: str | Cache | None = None,
    session: boto3.Session | None = None,
    on_metric: Meter | None = None,
    **boto3_arguments: Any,
) -> Any:
    """A boto3 DynamoDB resource on a `sunward.client`, whose arguments it takes."""
    return _make("resource", service_name, cache, session, on_metric, boto3_arguments)


def _make(
    kind: str,
    service_name: str,
    cache: str | Cache | None,
    session: boto3.Session | None,
    on_metric: Meter | None,
    arguments: dict[str, Any],
) -> Any:
    if service_name != "dynamodb":
        raise ValueError('Sunward serves only "dynamodb". Give a cache\'s URL as cache=…')
    cache = Cache(cache) if isinstance(cache, str) else cache
    session = session or boto3.DEFAULT_SESSION or boto3.Session()
    stack = None
    if TABLE_ARN_PREFIX_VARIABLE in os.environ:
        stack = load_settings()
        arguments = arguments if cache else _in_own_region(stack, arguments)
    made = getattr(session, kind)("dynamodb", **arguments)
    outer = made if kind == "client" else made.meta.client
    region = outer.meta.region_name
    if stack and cache:
        stack = beside_own_cache(stack, cache, region)
    hooks: dict[str, Any] = {}
    if stack and not on_metric:
        from sunward.runtime import EmbeddedMetrics

        on_metric = metrics = EmbeddedMetrics(stack.name)
        hooks["after_call"] = metrics.flush
    assemble = partial(
        Assembly,
        session=adapter.botocore_session(session),
        meter=on_metric or unmetered,
        client=adapter.twin(outer),
    )
    own = None
    if cache or not stack:
        alone = Settings("", region, (region,), {}, cache_settings(cache) if cache else None)
        own = _learning(assemble(alone), cache, stack)
    usual_endpoint = bool(arguments.get("endpoint_url"))
    assembly = assemble(stack, usual_endpoint=usual_endpoint) if stack else None
    adapter.enter(outer, _door(assembly, own, hooks))
    return made


def _in_own_region(settings: Settings, arguments: dict[str, Any]) -> dict[str, Any]:
    config = TIMEOUTS.merge(arguments["config"]) if arguments.get("config") else TIMEOUTS
    region = arguments.get("region_name") or getattr(config, "region_name", None)
    if region not in (None, settings.region):
        raise ValueError(f"This function uses {settings.region}'s tables: remove {region=}")
    return {**arguments, "region_name": settings.region, "config": config}


def _learning(assembly: Assembly, cache: Cache | None, stack: Settings | None) -> Assembly:
    if cache:
        caching = partial(caching_of, cache, left_to_stack(stack) if stack else ())
        catalog = DiscoveredCatalog(assembly.raw(), caching, assembly.announce)
        assembly.catalog, assembly.forget = catalog, catalog.forget
    else:
        logger.warning("No cache was given, and no stack has connected this process: not caching.")
    return assembly


def _door(stack: Assembly | None, own: Assembly | None, hooks: dict[str, Any]) -> CallHandler:
    """There is a stack's assembly, one for the caller's own cache, or both."""
    first, *others = assemblies = [each for each in (stack, own) if each]

    def on_table_changed(name: str, arn: str | None) -> None:
        for assembly in assemblies:
            assembly.table_changed(name, arn, current_deadline())

    def on_close() -> None:
        for assembly in assemblies:
            assembly.close()

    return CallHandler(
        first.pipeline(*others),
        physical_names={name: table.name for name, table in first.settings.tables.items()},
        on_table_changed=on_table_changed,
        hide_stamps=first.hide_stamps,
        on_close=on_close,
        **hooks,
    )


def beside_own_cache(stack: Settings, cache: Cache, region: str) -> Settings | None:
    """The stack's settings for such a client, or None if `region` has none of its tables."""
    if region not in stack.regions:
        return None
    arn_prefix = stack.arn_prefix.replace(f":{stack.region}:", f":{region}:")

    def moved(table: Table) -> Table:
        enabled = table.caching.enabled and cache.tables.get(table.name, TableCache()).enabled
        caching = table.caching._replace(enabled=enabled)
        return replace(table, arn=arn_prefix + table.name, caching=caching)

    return stack._replace(
        region=region,
        arn_prefix=arn_prefix,
        # Such a client calls tables by their physical names: a config's may be another table's.
        tables={table.name: moved(table) for table in stack.tables.values()},
        cache=stack.cache if region == stack.region else None,
    )


def left_to_stack(stack: Settings) -> frozenset[str]:
    """The tables that the function's own cache must not hold, as no invalidator follows it."""
    every = stack.cache or stack.routing.enforced
    return frozenset(table.name for table in stack.tables.values() if every or table.stamps)
