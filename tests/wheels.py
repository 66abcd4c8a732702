"""Small wheels, and a package index that serves them on loopback."""

import base64
import contextlib
import hashlib
import http.server
import io
import re
import threading
import zipfile
from typing import NamedTuple


class Wheel(NamedTuple):
    name: str
    file: str
    content: bytes


def wheel(name, version, files=None, *, requires=(), scripts=None, tag="py3-none-any"):
    """Without `files` it holds one package of its name. `scripts` maps a command to "module:function"."""
    module = name.replace("-", "_")
    files = dict({f"{module}/__init__.py": f"__version__ = {version!r}\n"} if files is None else files)
    info = f"{module}-{version}.dist-info"
    header = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    header += [
        f"Provides-Extra: {extra}" for extra in set(re.findall(r"extra == '(\w+)'", " ".join(requires)))
    ]
    files[f"{info}/METADATA"] = "\n".join([*header, *(f"Requires-Dist: {text}" for text in requires), ""])
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n"
    if scripts:
        lines = [f"{command} = {target}" for command, target in scripts.items()]
        files[f"{info}/entry_points.txt"] = "\n".join(["[console_scripts]", *lines, ""])
    content, record = io.BytesIO(), []
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in files.items():
            data = data.encode() if isinstance(data, str) else data
            archive.writestr(path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record.append(f"{path},sha256={digest},{len(data)}\n")
        archive.writestr(f"{info}/RECORD", "".join([*record, f"{info}/RECORD,,\n"]))
    return Wheel(re.sub(r"[-_.]+", "-", name).lower(), f"{module}-{version}-{tag}.whl", content.getvalue())


class Server(http.server.ThreadingHTTPServer):
    """`on_download(file)` runs before a wheel is sent, and may answer with a status in its place."""

    daemon_threads = True

    def __init__(self, wheels):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.wheels = {one.file: one for one in wheels}
        self.downloads = []
        self.login = None  # "user:password"
        self.on_download = lambda file: None
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/simple"

    def add(self, *wheels):
        self.wheels.update({one.file: one for one in wheels})

    def handle_error(self, request, client_address):
        pass  # clients are killed on purpose


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        kind, _, name = self.path.strip("/").replace("%2B", "+").partition("/")
        login = server.login and f"Basic {base64.b64encode(server.login.encode()).decode()}"
        if login and self.headers["Authorization"] != login:
            self._send(401)
        elif kind == "files" and name in server.wheels:
            server.downloads.append(name)
            self._send(server.on_download(name) or 200, server.wheels[name].content, "application/zip")
        else:
            files = [one.file for one in server.wheels.values() if one.name == name]
            page = "".join(f'<a href="/files/{file}">{file}</a>' for file in files)
            self._send(200 if files else 404, f"<!DOCTYPE html>{page}".encode())

    def _send(self, status, body=b"", kind="text/html"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_HEAD(self):
        self._send(405)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serve(*wheels):
    with Server(wheels) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
