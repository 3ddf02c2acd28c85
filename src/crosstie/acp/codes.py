"""JSON-RPC errors, and the one place where Crosstie's errors get their codes."""

from crosstie.acp import Json
from crosstie.acp.values import as_object, as_text
from crosstie.errors import AgentError, CrosstieError, NotFoundError, NotLoggedInError, UsageError

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800
AUTH_REQUIRED = -32000
RESOURCE_NOT_FOUND = -32002

LOGGED_OUT = {"reason": "auth_required"}
"""The data of an error that stands for AUTH_REQUIRED, where no login can be offered."""

_CODES = (
    (UsageError, INVALID_PARAMS),
    (NotFoundError, RESOURCE_NOT_FOUND),
    (NotLoggedInError, AUTH_REQUIRED),
)


class RpcError(AgentError):
    """An error with its JSON-RPC code: one that a peer sent, or one to send as it is."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    @property
    def details(self) -> str:
        """Many agents answer "Internal error", and put the cause into `data`."""
        data = as_object(self.data)
        return as_text(self.data) or as_text(data.get("details")) or as_text(data.get("message"))


def method_not_found(method: str) -> RpcError:
    return RpcError(METHOD_NOT_FOUND, f"Method not found: {method[:200]}")


def to_wire(error: CrosstieError) -> Json:
    if isinstance(error, RpcError):
        data = {} if error.data is None else {"data": error.data}
        return {"code": error.code, "message": str(error), **data}
    code = next((code for kind, code in _CODES if isinstance(error, kind)), INTERNAL_ERROR)
    return {"code": code, "message": str(error)}


def from_wire(error: object) -> RpcError:
    if not isinstance(error, dict):
        return RpcError(INTERNAL_ERROR, str(error))
    code = error.get("code")
    return RpcError(
        code if isinstance(code, int) else INTERNAL_ERROR,
        str(error.get("message", "The peer gave no reason.")),
        error.get("data"),
    )
