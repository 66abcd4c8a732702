"""Keeping secrets, names and addresses out of all that the doctor shows.

The first defence is to gather little: see `stack`. This is the second, for paths, links and quoted lines.
The user's home becomes `~` and their name `${USER}`, so that a shell can still run a command that holds them.

It runs in every `check`: a pattern is compiled only when a text holds one of its hints, and every pattern
either starts at the edge of a word or is bounded, so that the time stays linear.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any, Callable, NamedTuple, Sequence, Tuple, TypeVar, Union, cast

from doctor.stack import PACKAGES

T = TypeVar("T")
# (What a text must hold, in lower case, for the pattern to be tried; the pattern; its replacement.)
_Patterns = Tuple[Tuple[Tuple[str, ...], str, Union[str, Callable[["re.Match[str]"], str]]], ...]

HOST = "<host>"
USER = "${USER}"
OTHER_USER = "<user>"
HIDDEN = "****"

_LOOPBACK = ("localhost", "local", "127.0.0.1", "::1")
# Names that say nothing about a person, and are words that a report needs.
_COMMON_NAMES = frozenset(
    "root user admin ubuntu debian jupyter jovyan runner localhost linux python colab kaggle linuxbrew "  # noqa: SIM905
    "test tmp home usr bin lib local opt dev work content data conda venv env envs tpu xla cpu gpu torch_xla "
    "doctor host nobody app main shared workspace environment development x86_64 aarch64 tpu-vm".split()
).union(PACKAGES)
# Hosts that anybody can reach, so that a link to one says nothing about the user.
_PUBLIC_HOSTS = (
    *("googleapis.com", "pytorch.org", "github.com", "githubusercontent.com", "huggingface.co", "python.org"),
    *("pypa.io", "kaggle.com", "numpy.org", "readthedocs.io", "astral.sh", "google.com", "localhost"),
    "metadata.google.internal",
)
_SECRET_NAME_PARTS = frozenset(
    "TOKEN SECRET PASSWORD PASSWD PASS PASSPHRASE PGPASSWORD KEY APIKEY PAT AUTH CREDENTIALS COOKIE".split()  # noqa: SIM905
)
_OWN_WORDS = ("rule", "cause", "severity", "command", "index", "rules", "errors")  # fields
_VERSION_FIELDS = ("version", "python_version", "old", "new", "values")


def _setting(found: re.Match[str]) -> str:
    """NAME=value. "Unexpected token: else" and "pad_token='<pad>'" are no secrets."""
    name, sign, quote, value = found["name"], found["sign"], found["quote"], found["value"]
    words = re.split(r"[_.-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
    marks = [
        word for word in words if word.endswith(("TOKEN", "SECRET", "PASSWORD")) or word in _SECRET_NAME_PARTS
    ]
    looks_random = len(value) >= 20 or (len(value) >= 8 and re.search(r"\d", value))
    if not marks or value.startswith(("<", "$", "[", "os.")) or value in ("None", "True", "False", "null"):
        is_secret = False
    elif name.isupper() and (len(words) > 1 or "=" in sign):
        is_secret = words[-1] not in ("PATH", "FILE", "DIR", "SOCK", "LEN", "ID") and len(value) > 3
    elif words[-1] not in marks or words[-1] == "PASS":
        is_secret = False
    elif words[-1] == "KEY" and {"API", "ACCESS", "SECRET", "PRIVATE", "ACCOUNT"}.isdisjoint(words):
        is_secret = bool(re.fullmatch(r"(?=.*\d)[A-Za-z0-9+/=]{20,}", value))
    else:
        is_prose = sign.endswith(": ") and not quote and "PASS" not in words[-1]
        is_secret = bool(looks_random) or not (is_prose or value.isdigit() or len(value) < 4)
        is_secret = is_secret or "PASS" in words[-1]
    # A harmless setting may have another for its value: --env=TOKEN=x.
    return name + sign + quote + (HIDDEN if is_secret else _inner_settings(value))


def _inner_settings(value: str) -> str:
    pattern = r"(?i)((?:token|secret|password|api_?key)=)[^\s&,;]{4,}"
    return re.sub(pattern, rf"\1{HIDDEN}", value) if "=" in value else value


_SECRETS: _Patterns = (
    (("private key",), r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----).*", rf"\1{HIDDEN}"),
    (
        (
            *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat", "kgat_", "npm_", "wandb_v", "sk-"),
            *("glpat-", "pypi-", "xox", "akia", "asia", "aiza", "ya29", "eyj", "gocspx"),
        ),
        r"(?<![A-Za-z0-9])(?:(?:hf|gh[pousr]|npm)_[A-Za-z0-9]{16,}|(?:github_pat|kgat|KGAT|wandb_v1)_\w{16,}"
        r"|(?:sk|glpat|pypi|xox[a-z]|GOCSPX)-(?=[\w-]{0,40}[\dA-Z])[\w-]{16,}|A[KS]IA[0-9A-Z]{16}"
        r"|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|eyJ[\w.-]{30,})",
        HIDDEN,
    ),
    (
        ("bearer", "authorization", "cookie"),
        r"(?i)\b(bearer |authorization['\"]?: ?['\"]?[a-z]{1,12} )"
        r"(?![a-z]{1,15}\b(?![.~+/=-]\w))[\w.~+/=-]{6,}"
        r"|\b(cookie['\"]?: ?['\"]?)[^\n'\"]+",
        rf"\1\2{HIDDEN}",
    ),
    (
        ("--token", "--passw", "--api", "login", " -u ", "--user "),
        r"(--(?:token|password|api[_-]key) +['\"]?(?![a-z]{1,9} )|\blogin(?: |\(['\"])(?=\w{20})"
        r"| (?:-u|--user) ['\"]?(?=[\w.@-]{1,64}:[^/\s]))[^\s'\"]+",
        rf"\1{HIDDEN}",
    ),
    (
        ("token", "secret", "pass", "credential", "key", "_pat=", "auth"),
        r"(?<![\w.-])(?=[\w.-]{0,80}?(?i:token|secret|pass|credential|key|_pat|auth))(?P<name>[\w.-]{1,100})"
        r"(?P<sign>\\?['\"]?\]? {0,3}[=:] {0,3})(?P<quote>(?:\\?['\"])?)"
        r"(?P<value>(?<=['\"])[^'\"\n]+|[^\s'\",]*[^\s'\",;)}])",
        _setting,
    ),
    # The rest of a link, as requests quotes it without its host.
    (("url: /",), r"(url: /[^\s?]{0,500}\?)\S+", rf"\1{HIDDEN}"),
)


def _address_or_version(found: re.Match[str]) -> str:
    """Four numbers are a version after a package's name, as in "nvidia-curand-cu12 10.3.5.147"."""
    before = found.string[max(0, found.start() - 80) : found.start()].lower()
    word = (before.rstrip(" :('\"|").rpartition(" ")[2]).lstrip("('\"").replace("_", "-")
    is_version = (
        before.rstrip().endswith(("==", ">=", "<=", "~=", "!=", "<"))
        or word.rstrip("-") in PACKAGES
        or (before.endswith("(") and word.endswith(")"))  # how pip ends "Requirement already satisfied"
        or re.search(r"nvidia|cu(?:d[an]|blas|fft|rand|solver|sparse|\d\d)|opencv|nccl|version|^types-", word)
    )
    is_address = max(map(int, found[0].split("."))) < 256 and not found[0].startswith(("0.", "127."))
    has_port = re.match(r":\d", found.string[found.end() : found.end() + 2])
    in_file_name = before.endswith("-") and not found[0].startswith(("10.", "172.", "192."))
    return HOST if is_address and (has_port or not (is_version or in_file_name)) else found[0]


_MACHINES: _Patterns = (
    # An e-mail address, a login or a shell's prompt; not repo@v2.1, symbol@GLIBC_2.2 or q@k.transpose().
    (
        ("@",),
        r"(?<![\w./*+-])(?!git@)[\w.+-]{1,64}@(?!v?\d+\.\d+[\d.]{0,9}[a-z])(?:(?:[\w-]{1,63}\.){1,8}"
        r"(?:com|org|net|edu|gov|dev|app|info|cloud|corp|lan|local|internal|example|test|[a-z]{2})(?![\w(]|\.\w)"
        r"|[\w.-]{1,200}(?=:[~/]|: Permission| ~)|<host>|(?:\d{1,3}\.){3}\d{1,3}(?![\w.]))",
        f"{USER}@{HOST}",
    ),
    (
        ("t1v-n-", ".internal", ".local", ".corp", "ip-1"),
        r"\bt1v-n-[0-9a-f]+-w-\d+|\bip(?:-\d{1,3}){4}\b|(?<![\w.-])(?!metadata\.)(?=[\w.]{0,100}[\d-]|[\w.]{0,100}"
        r"\.c\.)[\w-][\w.-]{0,200}\.(?:internal|local|corp)(?![\w(]|\.\w)",
        HOST,
    ),
    (
        ("host='",),
        r"(?<=\bhost=')[\w.-]+",
        lambda found: found[0] if _is_public(found[0]) else HOST,
    ),
    (
        ("::", ":0", ":1", ":2", ":3", ":4", ":f"),
        r"(?<![^\W_])(?<!::)(?:[23][0-9a-f]{3}|f[cde][0-9a-f]{2})"
        r"(?:(?::[0-9a-f]{1,4}){7}|(?::[0-9a-f]{1,4}){0,6}::(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){0,6})?)(?!\w|::)",
        HOST,
    ),
)


class _Identity(NamedTuple):
    local: bool
    home: str
    names: tuple[tuple[str, str], ...]  # each with what stands in for it
    secrets: tuple[str, ...]


def without_credentials(text: str) -> str:
    """Hide what a URL holds before its host and after its `?`, and anything that looks like a token."""
    return _apply(_SECRETS, _hide_in_urls(text, hosts=False))


def mask_addresses(value: str) -> str:
    """Keep the shape of a variable that names machines: "10.0.0.2:8470,b" -> "<host>:8470,<host>"."""

    def mask(word: re.Match[str]) -> str:
        text = word[0]
        is_structure = text in ("grpc", "tpu_worker", "localservice", "job", "replica", "task", "device")
        is_device = re.fullmatch(r"\d{1,5}|(?:XLA_)?[CGT]PU", text)
        return text if is_structure or is_device or text in (*_LOOPBACK, "[::1]") else HOST

    address = r"\[[0-9a-fA-F:]{2,45}\]|(?<![\w:])(?:[0-9a-fA-F]{0,4}:){3,7}[0-9a-fA-F]{1,4}\b"
    return re.sub(rf"<host>|(?<=//)[^/@\s]{{1,500}}@[\w.-]*|{address}|[\w.@-]+", mask, value)


def scrub_text(text: str) -> str:
    return _scrubbed(text, _identity(True, ()))


def scrub(value: T, *, local: bool = True, for_posting: bool = False, logins: Sequence[str] = ()) -> T:
    """A copy of a record with every text in it scrubbed.

    `local`: its paths are this machine's, so `~` is this user's home alone. `logins`, as host or user@host,
    are hidden too. A command keeps the host of an index that the user named, unless `for_posting`.
    """
    identity = _identity(local, logins)

    def visit(item: Any, field: str = "") -> Any:
        if field in _OWN_WORDS:
            return item
        if isinstance(item, str):
            is_link = item.startswith(("http://", "https://"))
            if field in ("commands", "index_url") and local and is_link and not for_posting:
                return without_credentials(_hide_secrets(item, identity))
            is_version = field in _VERSION_FIELDS and not item.strip("0123456789.")
            return item if is_version else _scrubbed(item, identity)
        if hasattr(item, "_fields"):
            return type(item)(*map(visit, item, item._fields))
        if isinstance(item, (tuple, list)):
            return tuple(visit(part, field) for part in item)
        if isinstance(item, dict):
            return {visit(key): visit(part, field) for key, part in item.items()}
        return item

    return cast(T, visit(value))


@lru_cache(maxsize=4096)
def _scrubbed(text: str, identity: _Identity) -> str:
    text = _apply(_SECRETS, _hide_in_urls(_hide_secrets(text, identity), hosts=True))
    text = _apply(_MACHINES, _hide_homes(text, identity))
    if text.count(".") > 2:
        text = re.sub(
            r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w+]|\.\d|-(?:py|cp)\d)", _address_or_version, text
        )
    for name, stand_in in identity.names:
        if name in text:
            text = _hide_name(text, name, stand_in)
    return text


def _apply(patterns: _Patterns, text: str) -> str:
    lowered = text.lower()
    for hints, pattern, replacement in patterns:
        if any(hint in lowered for hint in hints):
            text = re.sub(pattern, replacement, text)
    return text


def _is_public(host: str) -> bool:
    is_known = any(f".{host.lower()}".endswith(f".{public}") for public in _PUBLIC_HOSTS)
    return is_known or host in ("[::1]", "0.0.0.0") or bool(re.fullmatch(r"127\.[\d.]+", host))


def _hide_in_urls(text: str, *, hosts: bool) -> str:
    def hide(url: re.Match[str]) -> str:
        login, host, cut_login, path, query = url.groups()
        if cut_login:  # the line was cut short before the "@"
            return f"://{HIDDEN}"
        if hosts and host and not _is_public(host):
            host = HOST
        # Some private indexes take the token as a folder: /t/TOKEN/simple.
        path = (
            re.sub(r"(?<=/)(?=[\w-]*\d)[A-Za-z0-9_-]{24,}(?![\w%+=-]|\.\w)", _token_or_folder, path)
            if host
            else path
        )
        return f"://{HIDDEN + '@' if login else ''}{host}{path}{'?' + HIDDEN if query else ''}"

    # A password may hold any character, so after "name:" the login runs to the last "@".
    login = r"[^\s/:@'\"]{0,200}:(?!\d{1,5}/)[^\s'\"]{0,2000}?@(?![^\s/'\"]{0,200}@)|[^\s/'\"]{0,2000}@"
    url = (
        rf"://({login})?(<host>|\[[0-9a-fA-F:]{{2,45}}\]|[\w.-]*)(:(?!\d{{1,5}}(?!\w))[^\s'\"]+)?"
        r"([^\s'\"<>?]*)(\?[^\s'\"<>]+)?"
    )
    return re.sub(url, hide, text) if "://" in text else text


def _token_or_folder(found: re.Match[str]) -> str:
    """A folder's name is short words, and a commit's hash follows a word that says so."""
    is_commit = found.string.endswith(("/commit/", "/blob/", "/tree/", "/resolve/"), 0, found.start())
    return found[0] if is_commit or max(map(len, re.split("[_-]", found[0]))) < 12 else HIDDEN


def _identity(local: bool, logins: Sequence[str]) -> _Identity:
    variables = os.environ
    home = os.path.expanduser("~").rstrip("/\\")
    node = os.uname().nodename if hasattr(os, "uname") else variables.get("COMPUTERNAME", "")
    user = variables.get("USER") or variables.get("LOGNAME") or variables.get("USERNAME") or ""
    hosts = [node, variables.get("HOSTNAME", ""), *(login.rpartition("@")[2] for login in logins)]
    others = [variables.get("SUDO_USER", ""), *(login.rpartition("@")[0] for login in logins)]
    names = {
        **{name: HOST for host in hosts for name in (host, host.partition(".")[0])},
        **dict.fromkeys([*others, os.path.basename(home) if "/home/" in home else ""], OTHER_USER),
        user: USER,
    }
    secrets = (
        value
        for name, value in variables.items()
        if len(value) >= 8 and not _SECRET_NAME_PARTS.isdisjoint(name.upper().split("_"))
        if not (os.path.isabs(value) and os.path.exists(value)) and value not in _COMMON_NAMES
    )
    return _Identity(
        local,
        # Root's home names nobody, and a path that is left alone runs without a shell's help.
        home if _is_telling(os.path.basename(home)) or "/home/" in f"{home}/" else "",
        tuple(
            sorted((pair for pair in names.items() if _is_telling(pair[0])), key=lambda pair: -len(pair[0]))
        ),
        tuple(sorted(secrets, key=len, reverse=True)),
    )


def _is_telling(name: str) -> bool:
    """Not a common word, nor the like of "v5e-8", "cp311" and "10"."""
    stem = name.lower().rstrip("0123456789.-")
    is_term = stem in ("", "v", "v5e", "v5p", "v6e", "v5litepod", "cp", "cu", "py", "python")
    return len(name) > 2 and name.lower() not in _COMMON_NAMES and not is_term


def _hide_secrets(text: str, identity: _Identity) -> str:
    for secret in identity.secrets:
        text = text.replace(secret, HIDDEN)
    return text


def _hide_homes(text: str, identity: _Identity) -> str:
    def hide(found: re.Match[str]) -> str:
        at_root = not re.match(r"[\w.~}-]", found.string[found.start() - 1 : found.start()])
        if at_root and not identity.local:
            return "~"
        if found[2] in _COMMON_NAMES or found[2] in (USER, OTHER_USER):
            return found[0]
        # In a command, "~" for another's home would lead to the wrong files.
        return found[1] + dict(identity.names).get(found[2], OTHER_USER)

    if identity.home and identity.home in text:
        text = re.sub(rf"(?<![\w.~-]){re.escape(identity.home)}(?![\w-]|\.\w)", "~", text)
    if "/home/" in text or "/Users/" in text:
        text = re.sub(
            r"(/(?:home|Users)/)(?!linuxbrew/)([^/\s'\":,;)]+(?: [^/\s'\":,;)]+(?=/))?)", hide, text
        )
    if ":\\users" in text.lower():
        text = re.sub(r"(?i)\b[a-z]:\\{1,4}Users\\{1,4}(?:[^\\/\n'\"]{1,64}(?=\\)|[^\\/\s'\"]+)", "~", text)
    return text


def _hide_name(text: str, name: str, stand_in: str) -> str:
    """A name that may be an ordinary word, such as "max", is hidden only where a name would stand."""

    def hide(found: re.Match[str]) -> str:
        before = text[max(0, found.start() - 300) : found.start()]
        word, after = before.rpartition(" ")[2], text[found.end() : found.end() + 1]
        if "-packages/" in word or word.endswith(("<", "${")):
            return name
        in_path = "/" in word or "\\" in word or word == "~" or after == "/"
        is_value = text == name or after == "@" or word.endswith("@")
        is_called = re.search(r"(?i)(?:user|name|login|owner|host|node)['\"]?[ :=]{1,3}['\"]?$", before[-20:])
        return stand_in if in_path or is_value or is_called or not name.isalpha() or len(name) > 9 else name

    return re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", hide, text)
