"""Keeping secrets, names and addresses out of all that the doctor shows.

The first defence is to gather little: see `stack`. This is the second, for paths, links and quoted lines.
A home folder becomes `~` and a user name `${USER}`, so that a shell can still run a command that holds them.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")

HOST = "<host>"
HIDDEN = "****"

_LOOPBACK = ("localhost", "local", "127.0.0.1", "::1")
# Names that say nothing about a person, and are words that a report needs.
_COMMON_NAMES = frozenset(
    "root user admin ubuntu debian jupyter jovyan runner localhost linux python torch numpy colab kaggle "  # noqa: SIM905
    "test tmp home usr bin lib local opt dev work content data conda venv env tpu xla jax pip cpu gpu "
    "doctor host nobody app main the".split()
)
# Hosts that anybody can reach, so that a link to one says nothing about the user.
_PUBLIC_HOSTS = r"""
    (?:.*\.)?(?:googleapis\.com|google\.com|pytorch\.org|github\.com|githubusercontent\.com|huggingface\.co
    |python\.org|pypa\.io|kaggle\.com|numpy\.org|readthedocs\.io|astral\.sh)|localhost|127\.[\d.]+|\[::1\]
"""
_SECRET_WORDS = (
    r"token|secret|passw(?:or)?d|passphrase|credentials?|api[_-]?key|access[_-]?key|[_-]key|[_-]pat"
)

_URL = r"(?i)\b([a-z][a-z0-9+]{1,15}://)([^\s/'\"]{0,500}@)?(\[[0-9a-f:]+\]|[\w.-]*)([^\s'\"<>?]*)(\?[^\s'\"<>]*)?"
# (What a text must hold for the pattern to be worth compiling, the pattern, its replacement.)
_SECRETS = (
    (
        ("_", "-", "akia", "asia", "aiza", "ya29", "eyj"),
        r"\b(?:(?:hf|gh[pousr]|github_pat|kgat|KGAT|npm)_\w{16,}|(?:sk|glpat|pypi|xox[a-z])-[\w-]{16,}"
        r"|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        HIDDEN,
    ),
    (
        ("bearer", "authorization"),
        r"(?i)\b(bearer|authorization['\"]?: ?['\"]?\w+) [\w.~+/=-]{6,}",
        rf"\1 {HIDDEN}",
    ),
    (
        ("token", "secret", "passw", "passphrase", "credential", "key", "_pat"),
        rf"(?i)((?:{_SECRET_WORDS}|\bkey(?=['\"]?[=:] ?['\"]\w{{20}}))['\"\]]{{0,2}} ?[=:] ?['\"]?"
        r"|--(?:token|password|api-key) )[^\s'\",;&)]{4,}",
        rf"\1{HIDDEN}",
    ),
)
_PEOPLE = (
    (("/home/", "/users/"), r"(?<![\w.~-])/(?:home|Users)/(?!linuxbrew/)[^/\s'\":,;)]+", "~"),
    (("/home/", "/users/"), r"(/(?:home|Users)/)(?!linuxbrew/|\$)[^/\s'\":,;)]+", r"\1${USER}"),
    ((":\\users",), r"(?i)\b[a-z]:\\+Users\\+[^\\/\n'\"]+", "~"),
    # An e-mail address, or a shell's prompt.
    (
        ("@",),
        r"(?<![\w./:*-])[\w.+-]{1,64}@(?:[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b|[\w.-]+(?=:[~/]))",
        "${USER}@" + HOST,
    ),
    (
        ("t1v-n-", ".internal"),
        r"\bt1v-n-[0-9a-f]+-w-\d+|(?<![\w.-])(?!metadata\.)[\w.-]{1,200}\.internal\b",
        HOST,
    ),
    # Not 0.0.21.1, nor a version after == or in a file name.
    (
        (".",),
        r"(?<![\w.-])(?<!==)(?<![Vv]ersion )(?!0\.|127\.)(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}"
        r"(?:25[0-5]|2[0-4]\d|1?\d?\d)(?![\w-]|\.\d)",
        HOST,
    ),
    (
        ("::", "ipv6", "[2"),
        r"(?<![\w:])(?:[23][0-9a-f]{3}|f[cde][0-9a-f]{2})(?::[0-9a-f]{0,4}){2,7}(?![\w:])",
        HOST,
    ),
)


class _Identity(NamedTuple):
    home: str
    user: str
    hosts: tuple[str, ...]
    secrets: tuple[str, ...]


def without_credentials(text: str) -> str:
    """Hide what a URL holds before its host and after its `?`, and anything that looks like a token."""
    return _apply(_SECRETS, _hide_in_urls(text, hosts=False))


def mask_addresses(value: str) -> str:
    """Keep the shape of a variable that names machines: "10.0.0.2:8470,b" -> "<host>:8470,<host>"."""

    def mask(word: re.Match[str]) -> str:
        text = word[0]
        is_structure = text in ("grpc", "tpu_worker", "localservice", "job", "replica", "task", "device")
        is_device = re.fullmatch(r"\d+|(?:XLA_)?[CGT]PU", text)
        return text if is_structure or is_device or text in _LOOPBACK else HOST

    return re.sub(r"<host>|\[[0-9a-fA-F:]+\]|[\w.@-]+", mask, value)


def scrub_text(text: str) -> str:
    return _scrubbed(text, _identity())


def scrub(value: T, *, local: bool = True, for_posting: bool = False) -> T:
    """A copy of a record with every text in it scrubbed. `local` hides this machine's own names too.

    A command keeps the host of an index that the user named, since it must run, unless `for_posting`.
    """
    identity = _identity() if local else None

    def visit(item: Any, field: str = "") -> Any:
        if field in ("rule", "cause", "severity", "command", "index", "rules"):
            return item  # the doctor's own words
        if isinstance(item, str):
            if field in ("commands", "index_url") and not for_posting and re.match("https?://", item):
                return without_credentials(item)
            is_version = "version" in field and re.fullmatch(r"[\d.]*", item)
            return item if is_version else _scrubbed(item, identity)
        if hasattr(item, "_fields"):
            return type(item)(*map(visit, item, item._fields))
        if isinstance(item, (tuple, list)):
            return tuple(visit(part, field) for part in item)
        if isinstance(item, dict):
            return {key: visit(part, field) for key, part in item.items()}
        return item

    return cast(T, visit(value))


@lru_cache(maxsize=4096)
def _scrubbed(text: str, identity: _Identity | None) -> str:
    text = _apply(_SECRETS, _hide_in_urls(text, hosts=True))
    return _apply(_PEOPLE, _hide_identity(text, identity) if identity else text)


def _apply(patterns: tuple[tuple[tuple[str, ...], str, str], ...], text: str) -> str:
    lowered = text.lower()
    for hints, pattern, replacement in patterns:
        if any(hint in lowered for hint in hints):
            text = re.sub(pattern, replacement, text)
    return text


def _hide_in_urls(text: str, *, hosts: bool) -> str:
    def hide(url: re.Match[str]) -> str:
        scheme, login, host, path, query = url.groups()
        if hosts and host and not re.fullmatch(_PUBLIC_HOSTS, host, re.VERBOSE):
            host = HOST
        # Some private indexes take the token as a folder: /t/TOKEN/simple.
        path = re.sub(r"(?<=/)(?=[\w-]*\d)(?=[\w-]*[a-zA-Z])[A-Za-z0-9_-]{24,}(?=/)", HIDDEN, path)
        return f"{scheme}{HIDDEN + '@' if login else ''}{host}{path}{'?' + HIDDEN if query else ''}"

    return re.sub(_URL, hide, text) if "://" in text else text


def _identity() -> _Identity:
    variables = os.environ
    home = os.path.expanduser("~").rstrip("/\\")
    user = variables.get("USER") or variables.get("LOGNAME") or variables.get("USERNAME") or ""
    node = os.uname().nodename if hasattr(os, "uname") else variables.get("COMPUTERNAME", "")
    hosts = (node, node.partition(".")[0], variables.get("HOSTNAME", ""))
    secrets = (
        value
        for name, value in variables.items()
        if len(value) >= 8 and any(word in name for word in ("TOKEN", "SECRET", "PASSW", "_KEY"))
    )
    return _Identity(
        home=home if len(home) > 1 else "",
        user=next(filter(_is_telling, (user, os.path.basename(home) if "home" in home else "")), ""),
        hosts=tuple(filter(_is_telling, hosts)),
        secrets=tuple(value for value in secrets if not os.path.exists(value)),
    )


def _is_telling(name: str) -> bool:
    return len(name) > 2 and name.lower() not in _COMMON_NAMES


def _hide_identity(text: str, identity: _Identity) -> str:
    for secret in identity.secrets:
        text = text.replace(secret, HIDDEN)
    # Root's home names nobody, and a path that is left alone runs without a shell's help.
    home = "" if identity.home == "/root" else identity.home
    if home and home in text:
        text = re.sub(rf"(?<![\w./-]){re.escape(home)}(?![\w.-])", "~", text)
    names = [(host, HOST) for host in identity.hosts]
    for name, stand_in in (*names, (identity.user, "${USER}")):
        if name and name in text:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", stand_in, text)
    return text
