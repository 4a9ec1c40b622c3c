"""A loopback model that calls mini-swe-agent's tool with the commands that it is given."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff"


@contextmanager
def scripted_agent(commands_for):
    """`commands_for` takes the first user message. None among its commands is a reply in words,
    and a number is that HTTP status.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(body)
            step = sum(message["role"] in ("user", "tool") for message in body["messages"]) - 1
            command = server.commands_for(body["messages"][1]["content"])[step]
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            calls = [{"id": f"call{step}", "type": "function", "function": function}]
            message = {
                "role": "assistant",
                "content": "Next.",
                "tool_calls": calls if command else None,
            }
            reply = {
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
            }
            is_error = isinstance(command, int)
            said = server.complaint or f"refused {self.headers['Authorization']}"
            error = {"error": {"message": said}}
            content = json.dumps(error if is_error else reply).encode()
            self.send_response(command if is_error else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.commands_for, server.complaint = [], commands_for, ""
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
