"""The trusted certificates for TLS sources, and the diagnosis of a failed verification."""

import os
import socket
import ssl
from urllib.parse import urlsplit

from ..core.errors import InputError

_SYSTEM_CA_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch, Alpine
    "/etc/pki/tls/cert.pem",  # Fedora, RHEL
    "/etc/ssl/ca-bundle.pem",  # openSUSE
    "/etc/ssl/cert.pem",  # macOS, BSD
)
_DEFAULT_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}


def find_ca_file() -> str | None:
    """Return `SSL_CERT_FILE`, or else the system's CA bundle, or None if the system has none, as on Windows.

    The FFmpeg in PyAV's Linux wheels looks only at Fedora's path, so it must be given this one.
    """
    return os.environ.get("SSL_CERT_FILE") or next(filter(os.path.isfile, _SYSTEM_CA_FILES), None)


def check_certificate(url: str, label: str, timeout: float) -> None:
    """Raise an error that names the cause if the server's certificate is rejected.

    FFmpeg reports a rejected certificate only as "Input/output error". Call this after such a failure. It repeats the
    TLS handshake and sends no request. It does nothing for a scheme without TLS, or if the server is unreachable.

    Args:
        url: The URL that failed.
        label: Name of the source for the message, without credentials.
        timeout: Seconds to wait for the server.

    Raises:
        InputError: The certificate is untrusted, expired or for another host, or the CA file cannot be loaded.
    """
    parts = urlsplit(url)
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        return
    ca_file = find_ca_file()
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{label}: cannot load CA certificates from {ca_file} (SSL_CERT_FILE): {error}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # FFmpeg does not apply these checks.
    try:
        with socket.create_connection((parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]), timeout) as tcp:
            context.wrap_socket(tcp, server_hostname=parts.hostname).close()
    except ssl.SSLCertVerificationError as error:
        raise InputError(
            f"{label}: the TLS certificate of {parts.hostname} is not trusted ({error.verify_message}). "
            "For a private issuer or a self-signed camera, set SSL_CERT_FILE to the issuer's PEM certificate"
        ) from None
    except OSError, UnicodeError:
        return
