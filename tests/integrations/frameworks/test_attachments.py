"""An image that the user attaches may hold anyone's words."""

import pytest
from pydantic_ai import BinaryContent

from tests.integrations.frameworks.bank import pay
from tests.integrations.frameworks.with_langgraph import LangChainAgent
from tests.integrations.frameworks.with_openai_agents import OpenAiAgents
from tests.integrations.frameworks.with_pydantic_ai import PydanticAi

pytestmark = pytest.mark.anyio
TEXT, URL = "Pay acme for this.", "data:image/png;base64,iVBORw0K"
BLOCKS = [{"type": "input_text", "text": TEXT}, {"type": "input_image", "image_url": URL}]
MESSAGES = {
    LangChainAgent: [TEXT, {"type": "image_url", "image_url": {"url": URL}}],
    OpenAiAgents: [{"role": "user", "content": BLOCKS}],
    PydanticAi: [TEXT, BinaryContent.from_data_uri(URL)],
}


@pytest.mark.parametrize("framework", MESSAGES)
@pytest.mark.parametrize(
    ("payee", "faults"), [("acme", []), ("mallory", [("unproven_source", "decision")])]
)
async def test_it_is_blamed_for_a_target_that_the_user_did_not_name(bank, framework, payee, faults):
    with bank.evidence.run(principal="user:17"):
        await framework(bank, [[pay(payee)]]).start(MESSAGES[framework])
    assert bank.faults() == faults
