"""What nginx pays for each request over TLS.

On loopback a sender's time includes the delivery, so nginx pays for one packet out and one in, as on a wire.
Tracepoints fire for its untraced twin too. What that costs is measured apart, and multiplied in.
"""

import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator

import psutil

from collector.capture.compiler import Compiler
from collector.capture.config import CaptureConfig
from collector.capture.kernel import AT_PACKETS, runtime_library
from scripts.overhead.bench import Bench, Row, cpu_seconds, spread
from scripts.overhead.twins import Round, Side, summed, twins_under_a_collector

_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:8443 ssl; ssl_certificate server.pem; ssl_certificate_key server.pem; return 200 "ok"; }
}
"""
_URL = "https://127.0.0.1:8443/"
_SLICE_SECONDS = 0.02
_SLICES = 300


def measure(bench: Bench) -> Iterator[Row]:
    name = "nginx serving TLS"
    if not (shutil.which("nginx") and shutil.which("wrk")):
        yield Row(name, "1.02", "nginx and wrk are not both installed")
        return
    nginx = _Nginx(bench)

    def rounds(*, packet_socket: bool) -> list[Round]:
        with twins_under_a_collector(bench, packet_socket=packet_socket) as twins:
            return twins.compare(nginx.job)

    loaded = Compiler(CaptureConfig(ring_megabytes=1)).descriptors()
    if programs := [descriptor for point in AT_PACKETS if (descriptor := loaded.get(f"typed_{point}"))]:
        alike = [nginx.cost_out_of_scope(programs) for _ in range(bench.rounds)]
        pairs = zip(rounds(packet_socket=False), alike, strict=True)
        whole = summed([each._replace(own=each.own * more) for each, more in pairs])
        yield Row(name, "1.02", f"{whole}; the untraced twin's {spread(alike)} is included")
    yield Row(f"{name}, with a packet socket", "1.02", summed(rounds(packet_socket=True)))


class _Nginx:
    def __init__(self, bench: Bench) -> None:
        bench.certificate()
        self._bench = bench
        self._config = bench.stage.write("nginx.conf", _CONFIG)
        self._servers: dict[tuple[object, ...], int] = {}

    def job(self, side: Side, _is_pinned: bool) -> Callable[[], tuple[float, float]]:
        before = cpu_seconds(server := self._server(side))
        load = self._load(side, seconds=5)

        def wait() -> tuple[float, float]:
            (requests,) = re.findall(r"(\d+) requests in", load.communicate()[0])
            return cpu_seconds(server) - before, int(requests)

        return wait

    def cost_out_of_scope(self, programs: list[int]) -> float:
        """With the programs attached, over without, in slices too short for the machine's speed to drift."""
        library, side = runtime_library(), Side(self._bench)
        server, load = self._server(side), self._load(side, seconds=300)
        time.sleep(0.5)

        def attached() -> float:
            links = [library.bpf_attach_kfunc(program) for program in programs]
            cost = _cost_of_a_request(server)
            for link in links:
                os.close(link)
            return cost

        ratios = [attached() / _cost_of_a_request(server) for _ in range(_SLICES)]
        load.terminate()
        load.wait()
        return statistics.median(ratios)

    def _load(self, side: Side, seconds: int) -> "subprocess.Popen[str]":
        return side.start("wrk", "-t1", "-c8", f"-d{seconds}s", _URL, cpu=-1, env=self._bench.as_if_remote())

    def _server(self, side: Side) -> int:
        if side.way_in not in self._servers:
            command = ("nginx", "-p", self._bench.stage.folder, "-e", "stderr", "-c", self._config)
            self._servers[side.way_in] = side.start(*command, cpu=0).pid
            time.sleep(1)
        return self._servers[side.way_in]


def _cost_of_a_request(server: int) -> float:
    """CPU seconds during one slice. Each reply is one write."""
    process, clock = psutil.Process(server), ~server << 3 | 2  # as clock_getcpuclockid gives it
    time.sleep(_SLICE_SECONDS / 10)
    seconds, writes = time.clock_gettime(clock), process.io_counters().write_count
    for _ in range(100):
        time.sleep(_SLICE_SECONDS)
        if requests := int(process.io_counters().write_count - writes):
            return (time.clock_gettime(clock) - seconds) / requests
    raise AssertionError("nginx serves nothing")
