"""What may stand between an agent and its model: a CONNECT proxy, and a gateway that takes plain HTTP.

Both lead to $MODEL_URL and nowhere else. The first line of output is the URL to use. Given a file with a key and its
certificate, it speaks TLS itself.
"""

import os
import select
import socket
import ssl
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

UPSTREAM = os.environ["MODEL_URL"]


class Middlebox(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", urlsplit(UPSTREAM).port)) as upstream:
            self.send_response(200, "Connection established")
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        request = urllib.request.Request(UPSTREAM + self.path, body, {"content-type": "application/json"})
        with urllib.request.urlopen(request) as response:
            reply = response.read()
        self.send_response(response.status)
        self.send_header("content-type", response.headers["content-type"])
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


server = ThreadingHTTPServer(("127.0.0.1", 0), Middlebox)
if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(f"{'https' if sys.argv[1:] else 'http'}://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
