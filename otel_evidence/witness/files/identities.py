"""The names and addresses under which an honest server could commit."""

import getpass
import os
import re
import sys
from contextlib import suppress

from otel_evidence.witness.files.repository import Repository

_SETTINGS = r"^(user|author|committer)\.(name|email)$"
_PERSON = re.compile(r"([^<>]*)<([^<>]*)>[^<>]*")
# Git strips these from both ends of a name, and GitPython does not.
_PADDING = " \t.,:;\"'\\"


class Identities:
    """Read before the call, so that a server cannot change the settings to fit its commit."""

    def __init__(self, repository: Repository) -> None:
        self._settings = repository.settings(_SETTINGS)

    def allow(self, role: str, line: str) -> bool:
        """Takes what follows `author` or `committer` in a commit."""
        if not (person := _PERSON.fullmatch(line)):
            return False
        name, address = (part.strip(_PADDING) for part in person.groups())
        names, addresses = self._given(role, "name"), self._given(role, "email")
        login, full_name = _own_account()
        # With no setting, git and GitPython each make one up from the account.
        if "user.name" not in self._settings:
            names |= {login, full_name} - {""}
        is_made_up = "user.email" not in self._settings and (
            address == os.environ.get("EMAIL") or address.partition("@")[0] == login
        )
        return name in names and (address in addresses or is_made_up)

    def _given(self, role: str, part: str) -> set[str]:
        """Any may count, since a host does not pass all its variables on to a server."""
        settings = (self._settings.get(f"{section}.{part}") for section in (role, "user"))
        given = os.environ.get(f"GIT_{role}_{part}".upper()), *settings
        return {each.strip(_PADDING) for each in given if each}


def _own_account() -> tuple[str, str]:
    login = full_name = ""
    with suppress(KeyError, OSError):  # In a container, the user may have no account.
        login = getpass.getuser()
        if sys.platform != "win32":
            import pwd

            full_name = pwd.getpwuid(os.getuid()).pw_gecos.partition(",")[0].strip(_PADDING)
    return login, full_name
