"""A real Mosquitto on a free loopback port."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from nocicept.connectors.embedded_broker import free_port

PROGRAM = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self._config = Path(folder, "mosquitto.conf")
        # Started as root it would change user, and lose the scratch folder.
        user = "user root" if os.geteuid() == 0 else ""
        self._config.write_text(f"{user}\nlistener {self.port} 127.0.0.1\n{settings}\n")

    def start(self):
        self._process = subprocess.Popen([PROGRAM, "-c", self._config], stderr=subprocess.DEVNULL)
        for _ in range(200):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return self
            time.sleep(0.025)
        raise RuntimeError("Mosquitto did not start")

    def stop(self):
        self._process.terminate()
        self._process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
