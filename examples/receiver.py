"""Stands in for Slack or mail: it prints each alert that is sent to json://127.0.0.1:8099."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(alert["title"], alert["message"], sep="\n  ", flush=True)
        self.send_response_only(200)
        self.end_headers()


with HTTPServer(("127.0.0.1", 8099), Receiver) as server:
    print("Waiting for alerts.", flush=True)
    server.serve_forever()
