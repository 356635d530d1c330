"""Django's ORM, its migrations and its requests, on a watched database."""

import asyncio
import threading
import uuid
from contextvars import Context
from urllib.parse import urlsplit

import httpx
import pytest

from otel_evidence.witness import carry_token
from tests.witness.harness import LOOK, TOKEN, Sqlite, rules

django = pytest.importorskip("django")

from django.conf import settings  # noqa: E402
from django.core.handlers.asgi import ASGIHandler  # noqa: E402
from django.core.signals import request_finished, request_started  # noqa: E402
from django.db import connections, models, transaction  # noqa: E402
from django.http import HttpResponse  # noqa: E402
from django.urls import path  # noqa: E402

settings.configure(DATABASES={"default": {}}, ROOT_URLCONF=__name__, ALLOWED_HOSTS=["app.test"])
django.setup()


class Account(models.Model):
    name = models.TextField(primary_key=True)
    balance = models.BigIntegerField()
    note = models.TextField(null=True)

    class Meta:
        app_label, db_table = "bank", "accounts"


class Payment(models.Model):
    id = models.AutoField(primary_key=True)
    account = models.TextField()
    cents = models.BigIntegerField()
    request = models.TextField(unique=True, null=True)
    memo = models.TextField(null=True)

    class Meta:
        app_label, db_table = "bank", "payments"


@pytest.fixture
def alias(bank):
    if isinstance(bank, Sqlite):
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": bank.source}
    else:
        url = urlsplit(bank.source)
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:]}
        database |= {"HOST": url.hostname, "PORT": url.port, "USER": "postgres"}
    alias = uuid.uuid4().hex
    connections.settings[alias] = connections.configure_settings({"default": database})["default"]
    connections[alias].ensure_connection()
    carry_token(connections[alias])
    yield alias
    connections[alias].close()


def credit(alias, name="acme"):
    Account.objects.using(alias).filter(name=name).update(balance=models.F("balance") + 12)


def in_thread(alias, work):
    def run():
        work()
        connections[alias].close()

    return threading.Thread(target=run)


def test_each_way_of_writing_carries_the_token(bank, alias):
    payments = Payment.objects.using(alias)

    def save_twice():
        with transaction.atomic(alias):
            account = Account.objects.using(alias).select_for_update().get(name="acme")
            for cents in (5, 7):
                account.balance += cents
                account.save()

    def once():
        row = Payment(account="acme", cents=12, request="k")
        payments.bulk_create([row], ignore_conflicts=True)

    def elsewhere():
        (thread := in_thread(alias, lambda: credit(alias))).start()
        thread.join()

    def create():
        payments.create(account="acme", cents=12)

    ways = [lambda: credit(alias), create, save_twice, once, once, elsewhere]
    for way in ways:
        with bank.action():
            way()
    credit(alias, "globex")
    with bank.action():
        payments.bulk_create([Payment(account="acme", cents=12) for _ in range(2)])
    with bank.action():
        credit(alias, "ACME")
    assert rules(bank) == [None] * len(ways) + ["duplicate_effect", "missing_effect"]


def test_a_callback_after_the_commit_is_the_work_of_the_call_that_gave_it(bank, alias):
    with transaction.atomic(alias):
        transaction.on_commit(lambda: credit(alias, "globex"), alias)
        with bank.action(LOOK):
            transaction.on_commit(lambda: credit(alias), alias)
    assert rules(bank) == ["unapproved_write"]


def test_another_request_does_not_alarm_while_a_call_is_at_work(bank, alias):
    may_go = threading.Event()

    def request():
        may_go.wait()
        request_started.send(None)
        credit(alias, "globex")
        request_finished.send(None)

    (thread := in_thread(alias, request)).start()
    with bank.action(LOOK):
        may_go.set()
        thread.join()
    assert rules(bank) == [None]


def credit_view(request, alias):
    credit(alias, "globex")
    return HttpResponse()


urlpatterns = [path("<alias>", credit_view)]


@pytest.mark.parametrize(
    ("headers", "found"), [({}, set()), ({"Evidence-Context": TOKEN}, {"unattributed_effect"})]
)
def test_nor_does_one_under_asgi_unless_a_call_sent_it(bank, alias, headers, found):
    async def request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(ASGIHandler())) as client:
            (await client.get(f"http://app.test/{alias}", headers=headers)).raise_for_status()

    with bank.action(LOOK):
        Context().run(asyncio.run, request())
    assert set(rules(bank)) == {None} | found


def test_migrations_run_with_the_witness_installed(bank, alias):
    required = models.TextField(default="")
    required.set_attributes_from_name("note")
    with connections[alias].schema_editor() as editor:
        editor.alter_field(Account, Account._meta.get_field("note"), required)
        editor.remove_field(Payment, Payment._meta.get_field("memo"))
    bank.witness.install()
    with bank.action():
        credit(alias)
    # SQLite's table was rebuilt, and had no triggers until the installation.
    gaps = ["evidence_gap"] if isinstance(bank, Sqlite) else []
    assert rules(bank) == [*gaps, None]
