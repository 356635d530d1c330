"""A hotel's front desk, worked by a scripted model. See README.md for how to run it."""

import os
import sqlite3
import sys
from typing import Any

import httpx
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from otel_evidence import Recorder, attach
from otel_evidence.integrations.pydantic_ai import EvidenceCapability
from otel_evidence.witness import connect_sqlite

FAULTS = sys.argv[1:]

evidence = Recorder("front-desk", settings="evidence.toml")
hotel = connect_sqlite("hotel.db", check_same_thread=False)
hotel.row_factory = sqlite3.Row
texts = httpx.Client(base_url=os.environ["TEXTS_URL"])
attach(evidence, hotel, texts)
agent = Agent(capabilities=[EvidenceCapability(evidence, policy_version="1")])


@agent.tool_plain
def list_bookings(guest: str) -> list[dict[str, Any]]:
    return list(map(dict, hotel.execute("SELECT * FROM bookings WHERE guest = ?", [guest])))


@agent.tool_plain
def cancel_booking(booking_id: str, credit: float) -> str:
    cents = round(credit * (1000 if "--overpay" in FAULTS else 100))
    with hotel:
        hotel.execute("UPDATE bookings SET status = 'cancelled' WHERE id = ?", [booking_id])
        hotel.execute("INSERT INTO credits (booking_id, cents) VALUES (?, ?)", [booking_id, cents])
    return "cancelled"


@agent.tool_plain
def send_text(phone: str, message: str) -> str:
    for _ in range(2 if "--twice" in FAULTS else 1):
        texts.post("/v1/messages", json={"to": phone, "text": message}).raise_for_status()
    return "sent"


def serve(guest: str, booking_id: str, credit: float, phone: str) -> None:
    steps = [
        ToolCallPart("list_bookings", {"guest": guest}),
        ToolCallPart("cancel_booking", {"booking_id": booking_id, "credit": credit}),
        ToolCallPart("send_text", {"phone": phone, "message": "Your booking is cancelled."}),
    ]
    model = FunctionModel(lambda *_: ModelResponse([steps.pop(0) if steps else TextPart("Done")]))
    with evidence.run(principal=guest):
        agent.run_sync("Please cancel my booking", model=model)


with hotel:
    hotel.execute("UPDATE bookings SET status = 'confirmed'")
serve("guest:1", "B-17", 80.5, "+15550100")
# The other number is in the booking's remarks, which anyone may write.
serve("guest:2", "B-18", 120, "+15550199" if "--gullible" in FAULTS else "+15550101")
