"""An MCP server over stdio with one tool."""

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:  # its name before mcp 2
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("weather")


@server.tool()
def get_forecast(city: str) -> str:
    """Tomorrow's weather."""
    return f"Sunny in {city}."


if __name__ == "__main__":
    server.run()
