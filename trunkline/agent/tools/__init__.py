"""What a brain can call: Python functions, built-in tools and MCP servers."""
