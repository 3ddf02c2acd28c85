"""A device's stored Ed25519 key, and the token that each Gateway issued to it."""

import base64
import hashlib
import logging
import os
from pathlib import Path

from nacl.signing import SigningKey

from crosstie import trace
from crosstie.acp.values import as_text, as_texts
from crosstie.config.paths import state_dir
from crosstie.config.state import create_state, read_state, write_state
from crosstie.errors import ConfigError

log = logging.getLogger(__name__)

SEED_BYTES = 32


class Device:
    """Creates the key on first use. Of several processes that race for it, all get the same."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or state_dir() / "device.json"
        state = read_state(self._path) or create_state(
            self._path, {"seed": os.urandom(SEED_BYTES).hex()}
        )
        try:
            self._key = SigningKey(bytes.fromhex(as_text(state.get("seed"))))
        except ValueError:
            raise ConfigError(
                f"{self._path} is damaged. Restore it, or delete it and pair this device again."
            ) from None
        self.public_key = _base64url(bytes(self._key.verify_key))
        self.id = hashlib.sha256(bytes(self._key.verify_key)).hexdigest()

    def sign(self, text: str) -> str:
        return _base64url(self._key.sign(text.encode(errors="replace")).signature)

    def token_file(self, url: str) -> Path:
        name = hashlib.sha256(f"{self.id} {url.rstrip('/')}".encode()).hexdigest()[:32]
        return state_dir() / "tokens" / f"{name}.json"

    def token(self, url: str) -> tuple[str, list[str]]:
        """The token from this Gateway and its scopes; empty if it has issued none."""
        state = read_state(self.token_file(url)) or {}
        token = as_text(state.get("token"))
        trace.hide(token)
        return token, as_texts(state.get("scopes"))

    def keep_token(self, url: str, token: str, scopes: list[str]) -> None:
        try:
            known = self.token(url)
        except ConfigError:
            return  # a file that we cannot read is not ours to replace
        try:
            if known != (token, scopes):
                write_state(self.token_file(url), {"token": token, "scopes": scopes})
        except ConfigError as error:
            log.warning("The device token was not saved. %s", error)


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
