"""The weather server, instrumented by the OpenTelemetry SDK. It sends its spans to the URL in its first argument."""

import sys

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:  # their names before mcp 2
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(sys.argv[1])))
server = MCPServer("weather")


@server.tool()
def get_forecast(city: str, ctx: Context) -> str:
    """Tomorrow's weather."""
    caller = propagate.extract(dict(ctx.request_context.meta or {}))
    with provider.get_tracer("weather").start_as_current_span(city, caller, trace.SpanKind.SERVER):
        return f"Sunny in {city}."


server.run()
