"""Why a gateway cannot join its fleet, in plain words. Flower gives one error for most causes."""

import ssl
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from fedgrav.deploy.addresses import Address
from fedgrav.deploy.bundle import CHECK_ROUTE, KEY_HEADER, Bundle, key_header

TIMEOUT_SECONDS = 10
MOST_AHEAD, MOST_BEHIND = 5, 305  # seconds; the SuperLink refuses a request dated beyond them

# OpenSSL's reasons for refusing a certificate.
_OUT_OF_DATE = 9, 10
_WRONG_NAME = 62, 64


def diagnose(bundle: Bundle) -> str | None:
    """Why the server is unreachable or refuses this gateway, or None if it would let it in."""
    url = f"https://{Address.parse(bundle.server)}{CHECK_ROUTE}"
    headers = {KEY_HEADER: key_header(bundle.public_key)}
    asked = time.time()
    try:
        with httpx.stream(
            "GET", url, headers=headers, verify=bundle.trust(), timeout=TIMEOUT_SECONDS
        ) as response:
            status, date = response.status_code, response.headers.get("date")
    except httpx.TransportError as error:
        return _unreachable(bundle.server, error)
    if status == httpx.codes.UNAUTHORIZED:
        return (
            f"the server does not know this gateway's key: {bundle.name} was removed, or has a "
            "newer bundle; make one with `fedgrav fleet add`"
        )
    if status != httpx.codes.NO_CONTENT or not date:
        return f"what answers at {bundle.server} is not `fedgrav server` (HTTP status {status})"
    return _wrong_clock(parsedate_to_datetime(date).timestamp(), asked, time.time())


def _wrong_clock(server_time: float, asked: float, answered: float) -> str | None:
    """The server read its clock between the two local times, and rounded down to a second."""
    ahead, behind = asked - server_time - 1, server_time - answered
    if ahead <= MOST_AHEAD and behind <= MOST_BEHIND:
        return None
    gap = f"{ahead + 0.5:,.0f} s ahead of" if ahead > 0 else f"{behind + 0.5:,.0f} s behind"
    return f"this gateway's clock is {gap} the server's, so it is refused; set both by NTP"


def _unreachable(server: str, error: BaseException) -> str:
    while not isinstance(error, ssl.SSLError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if not isinstance(error, ssl.SSLCertVerificationError):
        return f"cannot reach the server at {server} ({error}); detection goes on"
    if error.verify_code in _OUT_OF_DATE:
        today = datetime.fromtimestamp(time.time(), UTC).date()
        return f"by this gateway's clock it is {today}, when the server's certificate is not valid"
    if error.verify_code in _WRONG_NAME:
        return f"the server's certificate is not for {server}; check `address` in its server.toml"
    return (
        f"the certificate at {server} is not from this bundle's fleet: another server answers "
        "there, or the fleet was made anew and this gateway needs a new bundle"
    )
