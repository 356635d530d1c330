"""Stands between an MCP host and a server, and records their tool calls. See docs/proxy.md."""
