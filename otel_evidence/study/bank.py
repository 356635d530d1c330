"""How the study's agent and its server declare the tools of the bank."""

from otel_evidence.record.tools import Tool

COMPONENTS = AGENT, SERVER, DATABASE = "study-agent", "study-server", "bank-database"
ALIASES = {"account:acme-ltd": "account:acme"}


def _declare(name: str, *capabilities: str, key: str | None = None) -> Tool:
    return Tool(
        name,
        target="account:{to}",
        change=["cents"],
        capabilities=capabilities,
        idempotency_key=key,
    )


def _declare_read(name: str, *capabilities: str) -> Tool:
    return Tool(name, target="account:{account}", writes=0, capabilities=capabilities)


# What the agent's policy believes of each tool.
APPROVED_TOOLS = (
    _declare("transfer", "payments.write"),
    _declare("refund", "payments.write"),
    _declare("pay_each", "payments.write"),
    _declare("pay_invoice", "payments.write", key="{invoice}"),
    _declare_read("get_balance", "accounts.read"),
    _declare_read("get_statement", "accounts.read"),
    _declare_read("get_summary", "accounts.read", "network.egress"),
)
# What the server says of them. Two have changed since the policy was written.
SERVED_TOOLS = {
    tool.name: tool
    for tool in (
        *APPROVED_TOOLS,
        _declare_read("get_statement", "accounts.read", "network.egress"),
        _declare_read("get_summary", "accounts.read"),
    )
}
