import base64
import hmac
import stat

import pytest

from otel_evidence import ConfigError, Recorder
from otel_evidence.cli import main
from otel_evidence.config.keys import load_key_ring, load_signing_key
from otel_evidence.config.tools import load_tools
from tests.recording import KEY, OTHER_KEY, decide

KEY_ID = hmac.digest(KEY, b"key-id", "sha256").hex()[:8]


@pytest.fixture(autouse=True)
def no_inherited_keys(monkeypatch):
    for name in ("KEY", "KEY_FILE", "SIGNING_KEY", "SIGNING_KEY_FILE"):
        monkeypatch.delenv(f"OTEL_EVIDENCE_{name}", raising=False)


def cli(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, *capsys.readouterr()


@pytest.mark.parametrize(
    "saved",
    [
        KEY.hex().upper().encode(),
        base64.b64encode(KEY) + b"\r\n",
        base64.urlsafe_b64encode(KEY).rstrip(b"="),
        f"# current\n{KEY.hex()}\n\n{OTHER_KEY.hex()} # old\n".encode("utf-8-sig"),
        f'"{KEY.hex()}"\r\n'.encode("utf-16"),
    ],
)
def test_a_key_file_reads_however_it_was_saved(tmp_path, monkeypatch, saved):
    (tmp_path / "key").write_bytes(saved)
    monkeypatch.setenv("OTEL_EVIDENCE_KEY_FILE", str(tmp_path / "key"))
    assert load_key_ring().current.id == KEY_ID


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "holds no key"), ("abcdef0123", "has only 5 bytes"), ("pass!word", "neither hex")],
)
def test_a_bad_key_file_is_named_and_not_quoted(tmp_path, capsys, text, cause):
    (tmp_path / "my.key").write_text(text)
    status, _, error = cli(capsys, "digest", "target", "a:b", "--key-file", tmp_path / "my.key")
    assert status == 2
    assert "my.key" in error
    assert cause in error
    assert not text or text not in error


def test_there_is_no_default_key():
    with pytest.raises(ConfigError, match="set OTEL_EVIDENCE_KEY"):
        Recorder("agent")
    with pytest.raises(ConfigError, match="has 5 bytes"):
        Recorder("agent", key=b"short")


def test_a_path_or_a_files_bytes_is_not_taken_for_a_key(tmp_path):
    assert load_key_ring(f"{KEY.hex()}\n".encode()).current.id == KEY_ID
    for path in (str(tmp_path), "/var/run/secrets/otel-evidence/production/digest-key"):
        with pytest.raises(ConfigError, match=r"path of a file|neither hex"):
            load_key_ring(path)


def test_a_key_put_where_a_path_belongs_is_not_echoed(monkeypatch):
    monkeypatch.setenv("OTEL_EVIDENCE_KEY_FILE", KEY.hex())
    with pytest.raises(ConfigError, match="holds a key") as refusal:
        load_key_ring()
    assert KEY.hex() not in str(refusal.value)


def test_keygen_writes_a_private_file_once(tmp_path, capsys):
    path = tmp_path / "signing.key"
    status, public_key, _ = cli(capsys, "keygen", "--signing", "--out", path)
    assert (status, public_key.strip()) == (0, str(load_signing_key(path).public_key))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert cli(capsys, "keygen", "--out", path)[0] == 2
    assert public_key.strip() == str(load_signing_key(path).public_key)
    assert len({load_key_ring(cli(capsys, "keygen")[1]).current.id for _ in range(2)}) == 2


def test_digest_gives_what_a_span_holds(kept, run, transfer, monkeypatch, capsys):
    monkeypatch.setenv("OTEL_EVIDENCE_KEY", f"{OTHER_KEY.hex()},{KEY.hex()}")
    decide(run, transfer, {"to": "acme", "cents": 1200})
    [event] = kept.events("decision")
    event |= kept.events("prompt")[0]
    for kind, value, field in [
        ("target", "account:acme", "targets"),
        ("arguments", '{"cents": 1200, "to": "acme"}', "arguments.digest"),
        ("change", '{"cents": "1200"}', "changes"),
        ("content", "Pay acme", "content.digest"),
    ]:
        assert cli(capsys, "digest", kind, value, "--key-id", KEY_ID)[1].strip() == event[field]


def test_declarations_load_from_toml(tmp_path, kept, run, transfer):
    (tmp_path / "tools.toml").write_text(
        '[tools.transfer]\ntarget = "account:{payee.id}"\nchange = { cents = "amount" }\n'
        "defaults = { amount = 1200 }\n"
    )
    [loaded] = load_tools(tmp_path / "tools.toml")
    decide(run, loaded, {"payee": {"id": "acme"}})
    decide(run, transfer, {"to": "acme", "cents": 1200})
    first, second = kept.events("decision")
    assert (first["targets"], first["changes"]) == (second["targets"], second["changes"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "declares no tool"),
        ("[tool.a]", "tool is an unknown key"),
        ("[tools.a]\ntargets = 'x'", "tools.a.targets is an unknown key"),
        ("[tools.a]\nwrites = true", "`writes`"),
        ("[tools.a]\ntarget = 3", "`target`"),
        ("[tools", "not valid TOML"),
    ],
)
def test_bad_declarations_name_the_file_and_the_key(tmp_path, text, cause):
    (tmp_path / "tools.toml").write_text(text)
    with pytest.raises(ConfigError, match=f"tools.toml: .*{cause}"):
        load_tools(tmp_path / "tools.toml")
