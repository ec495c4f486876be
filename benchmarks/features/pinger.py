"""Asks the observer for a route that it lacks, all the time. Its own process keeps the benchmark's work out of it.

For each line on its input it prints the slowest answer since the last, and the most CPU time that went by in one.
"""

import select
import socket
import sys
import time

import psutil

PAUSE_SECONDS = 0.003


def main(path: str, pid: int) -> None:
    observer, held, cpu = psutil.Process(pid), 0.0, 0.0
    link = socket.socket(socket.AF_UNIX)
    link.connect(path)
    while True:
        is_asked = select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]
        used, started = sum(observer.cpu_times()[:2]), time.perf_counter()
        link.sendall(b"GET /ping HTTP/1.1\r\nHost: pulse\r\n\r\n")
        while not (answer := link.recv(4096)).endswith(b"}\n"):
            assert answer, "The observer has gone"
        held = max(held, time.perf_counter() - started)
        cpu = max(cpu, sum(observer.cpu_times()[:2]) - used)
        if is_asked:
            if not sys.stdin.readline():
                return
            print(held, cpu, flush=True)
            held = cpu = 0.0


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
