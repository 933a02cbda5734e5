"""Delays each frame that a test host sends. It replaces netem, which some kernels lack.

Run it in the switch's network namespace, with the delay in seconds and the host names. It exits
when its input closes.
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000  # from linux/if_tun.h


def open_tap(name, bridge):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    subprocess.check_call(["ip", "link", "set", name, "master", bridge, "up"])
    return descriptor


def relay_frames(delay_seconds, host_names):
    outbound, inbound = {}, {}  # source descriptor -> destination descriptor
    for name in host_names:
        subprocess.check_call(["ip", "link", "add", f"{name}-bridge", "up", "type", "bridge"])
        subprocess.check_call(["ip", "link", "set", name, "master", f"{name}-bridge"])
        host, switch = open_tap(f"{name}-host", f"{name}-bridge"), open_tap(f"{name}-net", "switch")
        outbound[host], inbound[switch] = switch, host
    print("ready", flush=True)
    frames = deque()  # (due time, destination, frame)
    while True:
        timeout = max(frames[0][0] - time.monotonic(), 0) if frames else None
        for source in select.select([0, *outbound, *inbound], [], [], timeout)[0]:
            frame = os.read(source, 2**16)
            if source in outbound:
                frames.append((time.monotonic() + delay_seconds, outbound[source], frame))
            elif source in inbound:
                os.write(inbound[source], frame)
            else:
                return
        while frames and frames[0][0] <= time.monotonic():
            os.write(*frames.popleft()[1:])


if __name__ == "__main__":
    relay_frames(float(sys.argv[1]), sys.argv[2:])
