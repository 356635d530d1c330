"""The errors that users can meet. No message ever holds a key or content."""


class EvidenceError(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(EvidenceError):
    """A key, a policy, a declaration or a setting cannot be used."""


class InputError(EvidenceError):
    """Evidence, a saved run or a saved receipt cannot be read."""


class MissingDependencyError(EvidenceError, ImportError):
    """An `ImportError`: an optional library is absent, or its version is not supported."""


class CallRefusedError(EvidenceError):
    """An enforcing recorder, or an MCP client's `decide`, stopped a tool call before it ran.

    Args:
        operation: The tool's name.
        rule: The rule that the call would have broken, such as `receipt_expired`.
    """

    def __init__(self, operation: str, rule: str) -> None:
        super().__init__(operation, rule)
        self.operation = operation
        self.rule = rule

    def __str__(self) -> str:
        return f"the call to {self.operation!r} was refused: {self.rule}"
