"""An MCP server on stdio that parses nothing it passes on, so that it rounds and alters nothing."""

import json
import sys
from pathlib import Path


def send(request_id, result):
    sys.stdout.buffer.write(b'{"jsonrpc": "2.0", "id": %b, "result": %b}\n' % (json.dumps(request_id).encode(), result))
    sys.stdout.flush()


for line in sys.stdin.buffer:
    message = json.loads(line)
    if message["method"] == "initialize":
        send(message["id"], b'{"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}')
    elif message["method"] == "tools/list":
        tools = [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in ("give", "take")]
        send(message["id"], json.dumps({"tools": tools}).encode())
    elif message["method"] == "tools/call":
        # `give` answers with the file that the command line names, and `take` with the request.
        content = Path(sys.argv[1]).read_bytes() if message["params"]["name"] == "give" else line.strip()
        send(message["id"], b'{"content": [], "structuredContent": %b}' % content)
