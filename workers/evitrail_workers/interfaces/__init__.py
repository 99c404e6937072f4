"""The ways in: command line, HTTP, the web page, MCP and framework adapters."""
