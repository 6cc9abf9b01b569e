"""Check that the TLS proxy is up and its certificate is trusted, and say when that expires."""

import socket
import ssl
import time

__effects__ = "read"
# A tool reaches its service as it would any other: by a declared port.
PERMISSIONS = {"network": ["127.0.0.1:8443"]}
CONFIG_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "name": {"type": "string", "default": "localhost", "description": "The name that the certificate must have"},
        # A file called *.pem may hold a key, so no tool can read it.
        "authority": {"type": "string", "description": "A .crt file in the project to trust. Default: the system's"},
    },
}


def inspect(port: int, name: str, authority: str | None) -> dict[str, object]:
    """Shake hands, and send nothing."""
    context = ssl.create_default_context(cafile=authority)
    try:
        with (
            socket.create_connection(("127.0.0.1", port), timeout=10) as plain,
            context.wrap_socket(plain, server_hostname=name) as secure,
        ):
            expires = ssl.cert_time_to_seconds(str((secure.getpeercert() or {})["notAfter"]))
            days = int((expires - time.time()) // 86400)
            return {"up": True, "trusted": True, "protocol": secure.version(), "days_left": days}
    except ssl.SSLCertVerificationError as error:
        return {"up": True, "trusted": False, "reason": error.verify_message}
    except OSError as error:
        return {"up": False, "reason": str(error)}


def execute(params: dict[str, str]) -> dict[str, object]:
    """Look at the rune's port."""
    return inspect(8443, params["name"], params.get("authority"))
