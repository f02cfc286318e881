"""What gimv adds to Dask's TLS settings."""

from importlib.util import find_spec

import dask
from distributed import Security

from gimv.tasks.errors import InputError

ROLES = ("scheduler", "worker", "client")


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
    made = Security.temporary()
    return {f"{tls}.ca-file": made.tls_ca_file} | {
        f"{tls}.{role}.{part}": getattr(made, f"tls_{role}_{part}")
        for role in ROLES
        for part in ("cert", "key")
    }
