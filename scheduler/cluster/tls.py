"""What gimv adds to Dask's TLS settings."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec

import dask
from distributed import Security

from gimv.tasks.errors import InputError

ROLES = ("scheduler", "worker", "client")
DAYS = 365
_CLOCK_SKEW = timedelta(days=1)  # another host may be behind this one


def is_required() -> bool:
    return bool(Security().require_encryption)


def check_client(address: str) -> None:
    """Dask's own errors for these name no setting, and leave a client that is slow to close."""
    try:
        context = Security().get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(f"cannot load the TLS files that Dask's settings name: {error}") from None
    if address.startswith("tls://") and context is None:
        raise InputError(
            f"{address} needs a certificate. Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY."
        )
    if not address.startswith("tls://") and is_required():
        raise InputError(f"Dask's settings require encryption, so {address} must begin with tls://")


def credentials() -> dict[str, str]:
    """Made for an embedded cluster, if encryption is required and some role has no certificate."""
    tls = "distributed.comm.tls"
    if not is_required() or all(dask.config.get(f"{tls}.{role}.cert", None) for role in ROLES):
        return {}
    if not find_spec("cryptography"):
        raise InputError(
            "Dask's configuration requires encryption, so the embedded cluster needs certificates: "
            f"install cryptography, or set {tls} for the scheduler, worker and client"
        )
    return settings(issue(DAYS))


def settings(files: Mapping[str, str]) -> dict[str, str]:
    """Dask's settings, given the text or the path of each file that `issue` names."""
    tls = "distributed.comm.tls"
    return {f"{tls}.ca-file": files["ca.pem"]} | {
        f"{tls}.{role}.{part}": files[f"{role}.{suffix}"]
        for role in ROLES
        for part, suffix in (("cert", "pem"), ("key", "key"))
    }


def issue(days: int) -> dict[str, str]:
    """A new authority's certificate, and a certificate and key for each role, by file name.

    Dask trusts whatever the authority signs, so its key is thrown away.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    now, files = datetime.now(UTC), {}
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", *ROLES)}
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(keys["ca"].public_key())
    for name, key in keys.items():
        is_authority = name == "ca"
        usage = x509.KeyUsage(
            digital_signature=not is_authority,
            key_cert_sign=is_authority,
            crl_sign=is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN=gimv-{name}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=gimv-ca"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + timedelta(days))
            .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
            .add_extension(usage, True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(issuer, False)
            .sign(keys["ca"], hashes.SHA256())
        )
        files[f"{name}.pem"] = certificate.public_bytes(Encoding.PEM).decode()
        if not is_authority:
            private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            files[f"{name}.key"] = private.decode()
    return files
