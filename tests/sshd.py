"""A real sshd on loopback, with its own keys, config and home folder. `Sshd(folder).words` select it as the world."""

import contextlib
import os
import shutil
import signal
import subprocess
import time

from support import free_port

from dshconf.world.local.watchdog import descendants

SSHD = shutil.which("sshd") or "/usr/sbin/sshd"


class Sshd:
    def __init__(self, folder):
        self.folder, self.home, self.port = folder, folder / "home", free_port()
        self.words = ["world=ssh", "world.host=box", f"world.config={folder}/ssh_config"]

    def __enter__(self):
        folder = self.folder
        self.home.mkdir(parents=True)
        for name in ("host", "user"):
            self.new_key(name)
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nIdentityFile {folder}/%n\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile /dev/null\nSendEnv *\n"
        )
        (folder / "user").rename(folder / "box")  # the key is picked by the host's name
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "StrictModes no\nPidFile none\nUsePAM no\nAuthenticationMethods publickey\nPermitUserRC no\n"
            f"AcceptEnv LOCAL_*\nSetEnv HOME={self.home} REMOTE_NAME=box REMOTE_TOKEN=hunter2\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        (folder / "log").touch()
        self.process = subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
        while "Server listening" not in (log := (folder / "log").read_text()):
            assert self.process.poll() is None, log
            time.sleep(0.01)
        return self

    def __exit__(self, *_):
        self.signal_connections(signal.SIGKILL)
        self.process.terminate()
        self.process.wait()

    def new_key(self, name):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)

    @property
    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    @property
    def connections(self):
        return descendants(self.process.pid)

    def signal_connections(self, number):
        """SIGKILL drops the open connections, and SIGSTOP makes them silent."""
        for pid in self.connections:
            with contextlib.suppress(OSError), open(f"/proc/{pid}/comm") as name:
                if name.read().startswith("sshd"):
                    os.kill(pid, number)
