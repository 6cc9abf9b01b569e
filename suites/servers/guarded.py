"""A remote MCP server behind OAuth, on the official SDK. It approves every sign-in at once."""

import secrets
import sys

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import PlainTextResponse

ORIGIN = f"http://127.0.0.1:{sys.argv[1]}"


class Provider:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        assert params.resource == f"{ORIGIN}/mcp"
        fields = params.model_dump(exclude={"state", "scopes"})
        code = AuthorizationCode(
            code=secrets.token_hex(), scopes=[], expires_at=2**32, client_id=client.client_id, **fields
        )
        self.codes[code.code] = code
        return construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = f"canary-{secrets.token_hex()}", f"canary-{secrets.token_hex()}"
        facts = {"client_id": client.client_id, "scopes": []}
        self.access[access] = AccessToken(token=access, resource=f"{ORIGIN}/mcp", **facts)
        self.refresh[refresh] = RefreshToken(token=refresh, **facts)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code


provider = Provider()
registration = ClientRegistrationOptions(enabled=True)
auth = AuthSettings(issuer_url=ORIGIN, resource_server_url=f"{ORIGIN}/mcp", client_registration_options=registration)
server = MCPServer("guarded", auth_server_provider=provider, auth=auth, log_level="ERROR")


@server.tool()
def whoami() -> str:
    """Say which token the caller has."""
    return get_access_token().token


@server.custom_route("/forget/{which}", methods=["GET"])
async def forget(request):
    getattr(provider, request.path_params["which"]).clear()
    return PlainTextResponse("forgotten")


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
