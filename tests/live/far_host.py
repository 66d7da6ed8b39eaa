"""A model server on another network, reached over Ethernet and through a tunnel.

Only a thread lives there, so the collector does not tap that side: what it logs, it saw on the near devices.
"""

import ctypes
import fcntl
import http.server
import json
import os
import select
import ssl
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import trustme

from collector.isolation import CLONE_NEWNET, is_isolated

ETHERNET, TUNNEL = "192.0.2.2", "198.51.100.2"
MAKE_TUNNEL, BARE_IP_PACKETS = 0x400454CA, 0x1001


class Answer(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps({"choices": [{"message": {"content": "From afar."}, "finish_reason": "stop"}]}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s" % (len(body), body))


def shell(commands):
    subprocess.run(["sh", "-ec", commands], check=True)


def tunnel_end(address):
    end = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(end, MAKE_TUNNEL, struct.pack("16sH22x", b"tunnel", BARE_IP_PACKETS))
    shell(f"ip address add {address}/24 dev tunnel; ip link set tunnel up")
    return end


class FarHost:
    """Speaks plain HTTP on port 80, and TLS on port 443."""

    def __enter__(self):
        assert is_isolated()
        self._thread = ThreadPoolExecutor(1)
        self._has_ended = False
        self._ends = [tunnel_end("198.51.100.1")]
        self._thread.submit(self._move_away).result()
        shell("ip address add 192.0.2.1/24 dev near; ip link set near up")
        self._serving = self._thread.submit(self._serve)
        return self

    def __exit__(self, *_):
        self._has_ended = True
        self._serving.result()
        self._thread.shutdown()
        shell("ip link delete near")
        for end in self._ends:
            os.close(end)

    def is_tapped(self):
        return bool(packet_sockets(f"self/task/{self._thread_id}"))

    def _move_away(self):
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
        self._thread_id = threading.get_native_id()
        shell(f"ip link add far type veth peer name near netns {os.getpid()}")
        shell(f"ip address add {ETHERNET}/24 dev far; ip link set far up")
        self._ends.append(tunnel_end(TUNNEL))
        self._servers = [http.server.socketserver.ThreadingTCPServer(("", port), Answer) for port in (80, 443)]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert(ETHERNET).configure_cert(context)
        self._servers[1].socket = context.wrap_socket(self._servers[1].socket, server_side=True)

    def _serve(self):
        while not self._has_ended:
            for ready in select.select([*self._ends, *self._servers], [], [], 0.1)[0]:
                if ready in self._ends:
                    os.write(self._ends[ready == self._ends[0]], os.read(ready, 2048))
                else:
                    ready.handle_request()
        for server in self._servers:
            server.server_close()


def packet_sockets(task="self"):
    """For each one in the task's network, the index of its device. Zero stands for all."""
    return [int(row.split()[4]) for row in Path(f"/proc/{task}/net/packet").read_text().splitlines()[1:]]
