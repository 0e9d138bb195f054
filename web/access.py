"""Who may ask what: the Host check, bearer tokens, browser sessions and cross-site requests."""

import contextlib
import hmac
import ipaddress
import secrets
import socket
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import cast
from urllib.parse import urlsplit

from flask import Request, Response
from itsdangerous import BadData, TimestampSigner

from fastpath.monitor.config.settings import Dashboard
from fastpath.monitor.records import Role
from fastpath.web.errors import RequestError
from fastpath.web.logins import EndedLogins, Login
from fastpath.web.tokens import Tokens, same_secret

SESSION_SECONDS = 7 * 24 * 3600

_FORWARDED = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")
CHALLENGE = {"WWW-Authenticate": 'Bearer realm="fastpath"'}


class Access:
    """A session has two halves. The cookie reads; to change state, a request also needs the proof.

    The page keeps the proof in its own origin's storage. Another site cannot send it, and neither
    can a server on another port of this host, which browsers do hand the cookie to.
    """

    def __init__(
        self, settings: Dashboard, tokens: Tokens, bound_address: str, ended: EndedLogins
    ) -> None:
        self._ended = ended
        self._anonymous = settings.allow_anonymous
        self._on_loopback = is_loopback(bound_address)
        self._local_names = {"localhost", _host_name(settings.listen)}
        self._tokens = tokens
        self._signer = TimestampSigner(f"{tokens.admin} {tokens.read}", digest_method=sha256)
        self._cookie = f"fastpath_{self._digest('cookie')[:8]}"  # one for each daemon on a host
        external = urlsplit(settings.external_url or "").netloc
        names = ("localhost", socket.gethostname(), settings.listen, external)
        self._hosts = {_host_name(name) for name in (*names, *settings.allowed_hosts)} - {""}

    def check_host(self, request: Request) -> None:
        """Refuse a name that someone else may have pointed here. An address cannot be rebound."""
        if "Host" not in request.headers:  # a load balancer's check, never a browser
            return
        name = _host_name(request.headers["Host"])
        if not _address(name) and not any(fnmatchcase(name, host) for host in self._hosts):
            raise RequestError(
                400,
                f"the Host header {name[:100]!r} is not a name of this dashboard; "
                "add it to dashboard.allowed_hosts, or set dashboard.external_url.",
            )

    def role(self, request: Request) -> Role | None:
        bearer = _bearer(request)
        if bearer is not None:
            return self._tokens.role_of(bearer)
        login = self._login(request)
        return login.role if login else None

    def may_read(self, request: Request) -> bool:
        return self._anonymous or self.role(request) is not None

    def require_reader(self, request: Request) -> None:
        if not self.may_read(request):
            raise _unauthorized("read.token")

    def require_scraper(self, request: Request) -> None:
        """/metrics is open on loopback, but not to those whom a proxy brings there."""
        name = _host_name(request.headers.get("Host", "localhost"))
        local_name = is_loopback(name) or name in self._local_names
        forwarded = request.script_root or any(header in request.headers for header in _FORWARDED)
        if not self._on_loopback or not local_name or forwarded:
            self.require_reader(request)

    def require_admin(self, request: Request) -> None:
        require_same_origin(request)
        role = self.role(request)
        if role is None:
            raise _unauthorized("admin.token")
        if role != "admin":
            raise RequestError(403, "this token can only read; use the one in admin.token.")
        if _bearer(request) is None:
            login, proof = self._login(request), request.headers.get("X-CSRF-Token", "")
            if not login or not same_secret(proof, self._digest(login.cookie)):
                raise RequestError(403, "the X-CSRF-Token header is wrong; log in again.")

    def role_of(self, token: str) -> Role | None:
        return self._tokens.role_of(token)

    def log_in(self, request: Request, response: Response, role: Role) -> str:
        """Set the session's cookie on `response`, and return its proof."""
        # The browser is about to forget these, and then could not log out of them.
        with contextlib.suppress(RequestError):
            self._ended.add(self._signed_logins(request))
        session = self._signer.sign(f"{role}.{secrets.token_hex(8)}").decode()
        self._set_cookie(request, response, session, SESSION_SECONDS)
        return self._digest(session)

    def log_out(self, request: Request, response: Response) -> None:
        self._ended.add(self._signed_logins(request))
        self._set_cookie(request, response, "", 0)

    def _login(self, request: Request) -> Login | None:
        return next((one for one in self._signed_logins(request) if one not in self._ended), None)

    def _signed_logins(self, request: Request) -> list[Login]:
        """A browser has a cookie for each path that it has logged in under."""
        logins = []
        for cookie in request.cookies.getlist(self._cookie):
            with contextlib.suppress(BadData):
                name, issued = self._signer.unsign(cookie, SESSION_SECONDS, return_timestamp=True)
                role = cast(Role, name.decode().partition(".")[0])
                logins.append(Login(cookie, name.decode(), role, int(issued.timestamp())))
        return logins

    def _set_cookie(self, request: Request, response: Response, value: str, seconds: int) -> None:
        response.set_cookie(
            self._cookie,
            value,
            max_age=seconds,
            path=None,  # so the browser takes the folder of /login, under whatever prefix
            secure=request.headers.get("Origin", "").startswith("https://"),
            httponly=True,
            samesite="Lax",  # an alert's link in a chat must arrive logged in
        )

    def _digest(self, text: str) -> str:
        return hmac.new(self._tokens.admin.encode(), text.encode(), sha256).hexdigest()


def require_same_origin(request: Request) -> None:
    if request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none"):
        raise RequestError(403, "another site sent this request; use the dashboard itself.")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address is not None and (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_name(authority: str) -> str:
    if authority.startswith("["):
        return authority[1:].partition("]")[0]
    return authority.partition(":")[0].lower().removesuffix(".")


def _bearer(request: Request) -> str | None:
    header = request.headers.get("Authorization", "").encode("latin-1").decode(errors="replace")
    scheme, _, token = header.partition(" ")
    return token if scheme.lower() == "bearer" else None


def _unauthorized(file: str) -> RequestError:
    return RequestError(
        401,
        f"this needs a token; send `Authorization: Bearer` with {file} from the state folder, "
        "or log in with the link that `sudo fastpath open` prints.",
        CHALLENGE,
    )
