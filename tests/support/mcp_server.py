"""An MCP server on stdio with one tool, which tells a variable of its own."""

import json
import os
import sys

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "key", "description": "Tells the key.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"The key is {os.environ.get('API_KEY')}"}]},
    }
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        answer = {"result": results[request["method"]]} if request.get("method") in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
