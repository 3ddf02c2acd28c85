"""What is said in a Gateway's `connect`, and what its answer means. No I/O."""

import sys
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from crosstie._version import __version__
from crosstie.acp import Json
from crosstie.acp.values import as_count, as_object, as_text, as_texts
from crosstie.errors import AgentError, ConnectionLostError, UnavailableError
from crosstie.openclaw.connection.identity import Device
from crosstie.openclaw.settings import GatewayTarget

PROTOCOL = 4
ADMIN, READ, WRITE = "operator.admin", "operator.read", "operator.write"
APPROVALS, QUESTIONS = "operator.approvals", "operator.questions"

MIB = 1024 * 1024
MAX_QUOTED_CHARS = 2000

Step = Literal["reach", "tls", "protocol", "credential", "pairing", "scopes"]
"""What a login has to get past, in order."""


class Role(Struct, frozen=True, kw_only=True):
    """`client` and `mode` come from closed lists, so Crosstie's name is only the display name."""

    name: str
    client: str
    mode: str
    display_name: str = "Crosstie"
    scopes: Sequence[str] = ()
    caps: Sequence[str] = ()
    commands: Sequence[str] = ()


OPERATOR = Role(
    name="operator",
    client="cli",
    mode="cli",
    scopes=(ADMIN, READ, WRITE, APPROVALS, QUESTIONS),
    caps=("tool-events", "exec-approvals", "plugin-approvals", "session-scoped-events"),
)


class CallError(AgentError):
    """The Gateway answered a request with an error."""

    def __init__(self, method: str, error: Json) -> None:
        self.reason = as_text(error.get("message"))[:MAX_QUOTED_CHARS] or "no reason given"
        self.details = as_object(error.get("details"))
        self.code = as_text(self.details.get("code")) or as_text(error.get("code"))
        self.temporary = error.get("code") == "UNAVAILABLE" and error.get("retryable") is not False
        self.retry_after = as_count(error.get("retryAfterMs")) / 1000
        remedy = f" {GRANT_SCOPE}" if self.lacks_scope else ""
        super().__init__(f"The Gateway refused {method}: {self.reason.rstrip('.')}.{remedy}")

    @property
    def lacks_scope(self) -> bool:
        return self.code == "MISSING_SCOPE" or self.reason.startswith("missing scope")


class LoginError(UnavailableError):
    """`step` is how far the login came, where that is known."""

    def __init__(self, message: str, step: Step | None = None) -> None:
        super().__init__(message)
        self.step = step


class RefusedError(LoginError):
    """The Gateway will not let us in until a person changes something."""


class UnreachableError(LoginError, ConnectionLostError):
    """No Gateway answered; trying again may help."""


GRANT_SCOPE = (
    "On the Gateway's host, `openclaw devices list` shows this device's scopes and requests, "
    "and `openclaw devices approve REQUEST` grants one."
)


class Hello:
    """What the Gateway announced. The limits default to those of OpenClaw 2026.9."""

    def __init__(self, payload: Json) -> None:
        policy, auth = as_object(payload.get("policy")), as_object(payload.get("auth"))
        attachments = as_object(policy.get("attachments"))
        self.protocol = as_count(payload.get("protocol"))
        self.version = as_text(as_object(payload.get("server")).get("version"))
        self.scopes = as_texts(auth.get("scopes"))
        self.device_token = as_text(auth.get("deviceToken"))
        self.max_payload = as_count(policy.get("maxPayload")) or 25 * MIB
        self.max_image_bytes = as_count(attachments.get("maxImageBytes")) or 6 * MIB
        self.max_attachment_bytes = as_count(attachments.get("maxBytes")) or 18 * MIB
        self.tick_seconds = (as_count(policy.get("tickIntervalMs")) or 30_000) / 1000
        self.session_defaults = as_object(as_object(payload.get("snapshot")).get("sessionDefaults"))

    def allows(self, scope: str) -> bool:
        implied = scope == READ and WRITE in self.scopes
        return implied or scope in self.scopes or ADMIN in self.scopes


def connect_params(
    role: Role, device: Device, challenge: Json, auth: dict[str, str], scopes: Sequence[str]
) -> Json:
    nonce, signed_at = as_text(challenge.get("nonce")), as_count(challenge.get("ts"))
    token = auth.get("token") or auth.get("deviceToken") or ""
    signed = [device.id, role.client, role.mode, role.name, ",".join(scopes), str(signed_at)]
    client = {"id": role.client, "mode": role.mode, "displayName": role.display_name}
    return {
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "client": {**client, "version": __version__, "platform": sys.platform},
        "role": role.name,
        "scopes": list(scopes),
        "caps": list(role.caps),
        **({"commands": list(role.commands)} if role.commands else {}),
        **({"auth": auth} if auth else {}),
        "device": {
            "id": device.id,
            "publicKey": device.public_key,
            "signature": device.sign("|".join(["v3", *signed, token, nonce, sys.platform, ""])),
            "signedAt": signed_at,
            "nonce": nonce,
        },
    }


def pasteable(request_id: str) -> str:
    """For a command that the user will paste into a shell."""
    return request_id if request_id.replace("-", "").replace("_", "").isalnum() else "REQUEST"


def where(target: GatewayTarget) -> str:
    return f"Gateway at {target.display_url} (from {target.url_source})"


def explain_refusal(error: CallError, target: GatewayTarget, source: str | None) -> RefusedError:
    """`source` says where the credential that was sent came from."""
    code = error.code
    step: Step = "credential"
    if code == "PROTOCOL_MISMATCH":
        return wrong_protocol(target, as_count(error.details.get("expectedProtocol")))
    if code in ("PAIRING_REQUIRED", "NOT_PAIRED"):
        request = pasteable(as_text(error.details.get("requestId")))
        cause = f"wants this device paired ({as_text(error.details.get('reason')) or 'not-paired'})"
        remedy = f"On its host, run `openclaw devices approve {request}`, then try again."
        step = "pairing"
    elif code == "AUTH_RATE_LIMITED":
        cause = "has locked this address out after too many failed logins"
        remedy = "Correct the token or password, wait a few minutes, and try again."
    elif code == "DEVICE_AUTH_SIGNATURE_EXPIRED":
        cause, remedy = "found the handshake too old", "Try again."
    elif code.startswith("AUTH_"):
        kind = "password" if "PASSWORD" in code else "token"
        cause = f"refused the credential from {source}" if source else f"needs a {kind}"
        cause += f" ({code})"
        remedy = (
            f"Give it the Gateway's gateway.auth.{kind}: with --{kind}-file, or with "
            f"`crosstie config set gateway.remote.{kind}` beside gateway.remote.url."
        )
    else:
        cause, remedy = f"refused the connection: {error.reason}", "Its log may say more."
        step = "credential" if code.startswith("DEVICE_") else "protocol"
    return RefusedError(f"The {where(target)} {cause}. {remedy}", step)


def wrong_protocol(target: GatewayTarget, theirs: int) -> RefusedError:
    older = "Crosstie" if theirs > PROTOCOL else "OpenClaw" if theirs else "the older one"
    return RefusedError(
        f"The {where(target)} speaks protocol {theirs or 'of another version'}, and Crosstie "
        f"speaks protocol {PROTOCOL}. Upgrade {older}.",
        "protocol",
    )


def require_scope(hello: Hello, target: GatewayTarget, scope: str, purpose: str) -> None:
    if not hello.allows(scope):
        raise RefusedError(
            f"The {where(target)} has not granted {scope}, which is needed to {purpose} "
            f"(granted: {', '.join(hello.scopes) or 'nothing'}). {GRANT_SCOPE}",
            "scopes",
        )
