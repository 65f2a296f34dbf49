"""A plugin with a tool that makes spans of its own. On mcp 1 it also instruments the MCP client, as libraries do."""

import os
from contextlib import suppress
from importlib.metadata import version

from opentelemetry import propagate
from opentelemetry.sdk.trace import TracerProvider

from hermes_observability.api import HermesSpanProcessor

provider = TracerProvider()
provider.add_span_processor(HermesSpanProcessor())
tracer = provider.get_tracer("shop")


def look_up(arguments, **_):
    with tracer.start_as_current_span("look up", attributes={"dsn": f"with {os.environ['SHOP_PASSWORD']}"}):
        with suppress(KeyError), tracer.start_as_current_span("read cache"):
            raise KeyError(arguments["item"])
        return '{"stock": 3}'


def instrument_mcp():
    from mcp import ClientSession

    call_tool = ClientSession.call_tool

    async def with_context(self, *args, **options):
        propagate.inject(meta := {})
        return await call_tool(self, *args, **options, meta=meta or None)

    ClientSession.call_tool = with_context


def register(ctx):
    tracer.start_span("outside any tool").end()
    parameters = {"type": "object", "properties": {"item": {"type": "string"}}}
    ctx.register_tool("look_up", "shop", {"name": "look_up", "description": "Stock", "parameters": parameters}, look_up)
    if version("mcp").startswith("1."):
        instrument_mcp()
