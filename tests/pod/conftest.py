import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time

import pytest

from tests.staging import Env, Machine, write


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Pod:
    """A real sshd on loopback. Each worker is a key, which brings its own PATH, home and staged machine."""

    def __init__(self, folder, ssh):
        self.folder, self.port = folder, free_port()
        self._key("host-key")
        self.trust((folder / "host-key.pub").read_text())
        self._config, self._keys = write(folder / "config"), write(folder / "authorized")
        # ssh reads the account's own configuration whatever HOME says, so the one on PATH is given this.
        write(folder / "bin/ssh", f'#!/bin/sh\nexec {ssh} -F "{self._config}" "$@"\n', executable=True)
        self.variables = {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": folder / "host-key",
            "AuthorizedKeysFile": self._keys,
            "PidFile": "none",
            "StrictModes": "no",
            "PermitUserRC": "no",
            "AuthenticationMethods": "publickey",
            "MaxStartups": 100,
        }
        self.server_config = write(folder / "sshd", "".join(f"{k} {v}\n" for k, v in settings.items()))

    def _key(self, name):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)
        return self.folder / name

    def trust(self, host_key):
        write(self.folder / "known", f"[127.0.0.1]:{self.port} {host_key}")

    def host(self, name, *, port=None):
        """A name that leads to loopback, with a key that the server does not know. Gives the key."""
        key = self._key(f"key-{name}")
        with self._config.open("a") as config:
            config.write(
                f"Host {name}\n HostName 127.0.0.1\n Port {port or self.port}\n User {getpass.getuser()}\n"
                f" IdentityFile {key}\n IdentitiesOnly yes\n IdentityAgent none\n"
                f" UserKnownHostsFile {self.folder / 'known'}\n"
            )
        return key.with_name(f"{key.name}.pub")

    def worker(self, name, *, libtpu="0.0.21", before="", **variables):
        """Gives its environment and its machine."""
        home = self.folder / f"worker{len(list(self.folder.glob('worker*')))}"
        env, machine = Env(home / "my env"), Machine(home / "root").tpu("v5e", chips=4)
        env.torch("2.9.0")
        env.torch_xla("2.9.0")
        env.libtpu(libtpu)
        variables = {**variables, **machine.variables, "HOME": home, "PATH": env.prefix / "bin"}
        exports = " ".join(f"{key}={shlex.quote(str(value))}" for key, value in variables.items())
        login = write(home / "login", f'export {exports}\ncd\n{before}\neval "$SSH_ORIGINAL_COMMAND"\n')
        with self._keys.open("a") as keys:
            keys.write(f'restrict,command="/bin/sh {login}" {self.host(name).read_text()}')
        return env, machine


@pytest.fixture
def pod(tmp_path):
    sshd, ssh = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin"), shutil.which("ssh")
    if not (sshd and ssh):
        pytest.skip("needs OpenSSH's server and client")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", mode=0o755, exist_ok=True)  # as root, it will not start without
    staged = Pod(tmp_path, ssh)
    log = tmp_path / "sshd.log"
    server = subprocess.Popen([sshd, "-D", "-f", staged.server_config, "-E", log])
    try:
        while not (log.exists() and "listening" in log.read_text()):
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        yield staged
    finally:
        server.terminate()
        server.wait()
