"""Check a signed token (JWT) against its issuer's public key, and give its claims."""

from typing import Any

import jwt

__effects__ = "read"
# A dependency is installed once, after approval. An exact version keeps what was tested.
CONFIG = {"packages": {"pypi": ["pyjwt[crypto]==2.15.1"]}}
CONFIG_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": ["token", "key"],
    "properties": {
        "token": {"type": "string"},
        "key": {"type": "object", "description": "The issuer's public key, as a JWK"},
        "audience": {"type": "string", "description": "Needed if the token names one"},
        "issuer": {"type": "string"},
    },
}


def execute(params: dict[str, Any]) -> dict[str, object]:
    """A bad token is an answer. A bad key is a failure."""
    if params["key"].get("kty") == "oct" or "d" in params["key"]:
        raise ValueError("`key` is a secret key. Give the public one.")
    key = jwt.PyJWK(params["key"])
    try:
        # The key decides the algorithm. If the token did, a forger would.
        claims = jwt.decode(
            params["token"].strip(),
            key,
            algorithms=[key.algorithm_name],
            audience=params.get("audience"),
            issuer=params.get("issuer"),
            options={"require": ["exp"]},
        )
    except jwt.InvalidTokenError as error:
        return {"valid": False, "reason": str(error)}
    return {"valid": True, "claims": claims}
