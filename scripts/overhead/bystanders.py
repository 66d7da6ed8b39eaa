"""What processes that are no agents pay."""

import os
import re
import shutil
import socket
import sys
import time
from collections.abc import Iterator

from scripts.overhead.bench import HERE, Bench, Row
from tests.live.harness import eventually

_TIMES = 10  # as many rounds as other measures: the speed of a virtual machine drifts by the second
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:8443 ssl; ssl_certificate server.pem; ssl_certificate_key server.pem; return 200 "ok"; }
}
"""


def measure(bench: Bench) -> Iterator[Row]:
    def seconds_of(*argv: object) -> float:
        started = time.perf_counter()
        bench.output(*argv)
        return time.perf_counter() - started

    # On every core, so that the collector's own work counts against it.
    build = f"seq 12 | xargs -P {os.cpu_count()} -I % cc -O2 -o pairs% {HERE / 'pairs.c'} -lssl -lcrypto"
    yield Row("a build", "1.02", bench.traced_over_untraced(lambda: seconds_of("sh", "-c", build), _TIMES))
    calls = "import os\nfor _ in range(3_000_000): os.getppid()"
    yield Row(
        "a loop of system calls",
        "1.02",
        bench.traced_over_untraced(lambda: seconds_of(sys.executable, "-c", calls), _TIMES),
    )
    if not (shutil.which("nginx") and shutil.which("wrk")):
        yield Row("nginx serving TLS", "1.02", "nginx and wrk are not both installed")
        return
    bench.certificate()
    bench.stage.start("nginx", "-p", bench.stage.folder, "-e", "stderr", "-c", bench.stage.write("nginx.conf", _NGINX))
    eventually(lambda: socket.socket().connect_ex(("127.0.0.1", 8443)) == 0, "nginx")
    yield Row(
        "nginx serving TLS: time a request", "1.02", bench.traced_over_untraced(lambda: _request_time(bench), _TIMES)
    )


def _request_time(bench: Bench) -> float:
    """After a second in which the collector can notice the busy server."""
    _load(bench, "1s")
    return 1 / float(re.findall(r"Requests/sec: +([\d.]+)", _load(bench, "1s"))[0])


def _load(bench: Bench, duration: str) -> str:
    return bench.output("wrk", "-t1", "-c8", "-d", duration, "https://127.0.0.1:8443/", env=bench.as_if_remote())
