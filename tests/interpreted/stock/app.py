"""A guest for plain componentize-py, without the SDK."""

import json
import os
import random
import socket
import sys
import time

from wit_world.imports import answer, topology


class Manifest:
    def describe(self, host_version):
        return json.dumps({"name": "stock", "version": "1", "samplers": [{"name": "dice", "kind": "table"}]})


class Samplers:
    def sample(self, name, seed):
        if seed != 99:
            answer.table(4, [0], [random.randrange(topology.node_count(0)) for _ in range(4 * len(topology.seeds()))])
            return
        time.sleep(3600)
        print("hours", int(time.monotonic() / 3600))
        assert not os.environ and not sys.stdin.read()
        try:
            socket.socket()
        except OSError:
            print("refused", file=sys.stderr)
        raise ValueError("the end")
