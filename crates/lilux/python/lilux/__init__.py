"""The Lilux MCP server. Start it with `python -m lilux.server`."""
