"""An agent that speaks ACP by a script, for what the real ones cannot be made to do.

The script is a JSON file. For each method it has a list of turns, the last of which is repeated. A turn is a list of
steps: a message to send, `{"sleep": seconds}` or `{"exit": last words}`. All that it receives goes to a second file.
"""

import json
import sys
import time
from pathlib import Path

script = json.loads(Path(sys.argv[1]).read_text())


def receive():
    line = sys.stdin.readline()
    with Path(sys.argv[2]).open("a") as log:
        log.write(line)
    return json.loads(line)


def play(step, request):
    if "sleep" in step:
        time.sleep(step["sleep"])
    elif "exit" in step:
        sys.exit(step["exit"])
    elif "method" not in step:
        print(json.dumps({"id": request["id"], **step}), flush=True)
    else:
        print(json.dumps(step), flush=True)
        while "id" in step and "method" in receive():
            pass  # until the answer comes


while True:
    request = receive()
    turns = script.get(request["method"], [[]])
    for step in turns.pop(0) if len(turns) > 1 else turns[0]:
        play(step, request)
