"""An MCP server over stdio whose tools have definitions of a lifelike size."""

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:  # its name before mcp 2
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("tracker")


def act(project: str, title: str, body: str = "", labels: list[str] | None = None, page: int = 1) -> str:
    return "Done."


for verb in ("create", "update", "list", "close"):
    for thing in ("issue", "milestone", "review"):
        description = (
            f"Use this to {verb} a {thing} in a project of the tracker. Give the project by its full name, such as "
            f"team/shop. The body is Markdown. Labels that do not exist yet are created. Results come 30 to a page."
        )
        server.tool(name=f"{verb}_{thing}", description=description)(act)

if __name__ == "__main__":
    server.run()
