"""The fleet's certificate authority, the server's certificate and the gateways' keys, as text."""

import ipaddress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
    load_ssh_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=30 * 365)  # a new authority means a visit to every gateway
BACKDATING = timedelta(days=1)
LOOPBACK_NAMES = "localhost", "127.0.0.1"


class Pair(NamedTuple):
    """A private key, and its certificate."""

    private: str
    certificate: str


def new_authority() -> Pair:
    """A self-signed authority that can vouch for servers, but for no further authority."""
    key, name = _new_key(), _name("fedgrav fleet authority")
    others = "digital_signature content_commitment key_encipherment data_encipherment key_agreement"
    unused = dict.fromkeys([*others.split(), "encipher_only", "decipher_only"], False)
    certificate = (
        _certificate(name, key, issuer=name, until=datetime.now(UTC) + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **unused), critical=True)
    )
    return _signed(certificate, key, by=key)


def new_server_certificate(authority: Pair, host: str) -> Pair:
    """Gateways reach the server as `host`, and its own processes on loopback."""
    issuer, key = x509.load_pem_x509_certificate(authority.certificate.encode()), _new_key()
    issuer_key = load_pem_private_key(authority.private.encode(), password=None)
    assert isinstance(issuer_key, ec.EllipticCurvePrivateKey)
    names = x509.SubjectAlternativeName(map(_host, dict.fromkeys([host, *LOOPBACK_NAMES])))
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    certificate = (
        _certificate(_name("fedgrav server"), key, issuer.subject, issuer.not_valid_after_utc)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(names, critical=False)
        .add_extension(issuer_id, critical=False)
    )
    return _signed(certificate, key, by=issuer_key)


def new_gateway_key() -> str:
    """In OpenSSH's format, as a SuperNode takes it."""
    return _new_key().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()


def public_half(gateway_key: str) -> str:
    """In PEM, as the SuperLink takes it. Raises ValueError if the key is damaged."""
    public = load_ssh_private_key(gateway_key.encode(), password=None).public_key()
    return public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def _new_key() -> ec.EllipticCurvePrivateKey:
    # The SuperLink checks a signature on every request, and P-256 is by far the quickest.
    return ec.generate_private_key(ec.SECP256R1())


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: x509.Name, until: datetime
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - BACKDATING)
        .not_valid_after(until)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _signed(
    certificate: x509.CertificateBuilder,
    key: ec.EllipticCurvePrivateKey,
    by: ec.EllipticCurvePrivateKey,
) -> Pair:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    public = certificate.sign(by, hashes.SHA256()).public_bytes(Encoding.PEM)
    return Pair(private.decode(), public.decode())
