"""What a brain can call: Python functions and the tools of MCP servers."""
