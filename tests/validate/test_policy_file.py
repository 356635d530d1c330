import fnmatch
import itertools
import re

import pytest

from otel_evidence.config.policy import load_policy
from otel_evidence.contract.errors import ConfigError
from otel_evidence.validate import Policy, validate
from tests.services.tools import ROOT
from tests.validate.evidence import KEYS, policy_of

KEY = f'keys = ["{KEYS["host"].public_key}"]'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.toml"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("levels = {", "not valid TOML"),
        ("trusted_source = []", "did you mean trusted_sources?"),
        ('trusted_sources = "crm:*"', "trusted_sources: must be a list"),
        ('shared_memory_owners = [""]', "shared_memory_owners: must be a list"),
        ("privileged_capabilities = [1]", "privileged_capabilities: must be a list"),
        ('require_verified = ["target"]', "did you mean targets?"),
        ('require_verified = ["custom.tenant"]', "require_verified: 'custom.tenant' is unknown"),
        ("clock_skew_seconds = -1", "clock_skew_seconds: must be a number"),
        ("clock_skew_seconds = nan", "clock_skew_seconds: must be a number"),
        ("clock_skew_seconds = inf", "clock_skew_seconds: must be a number"),
        ("clock_skew_seconds = true", "clock_skew_seconds: must be a number"),
        ('clock_skew_seconds = "30"', "clock_skew_seconds: must be a number"),
        ("levels = 3", "levels must be a table"),
        ('[levels]\nmissing_efect = "note"', "did you mean missing_effect?"),
        ('[levels]\nmissing_effect = "off"', "use one of violation, quarantine, note"),
        ("[levels]\nmissing_effect = []", "levels.missing_effect"),
        ("[levels]\nclock_skew_seconds = 5", "must come before the first table"),
        ('[operations]\nmatch = "x"', "[[operations]]"),
        ("operations = [1]", "[[operations]]"),
        ("[[operations]]\nlevels = {}", "operations[1].match is required"),
        ('[[operations]]\nmatch = "x"\nlevel = {}', "did you mean levels?"),
        ('[[operations]]\nmatch = "x"\nlevels = { nope = "note" }', "operations[1].levels"),
        ("[producers]", "producers: lists nobody"),
        (f"[producers.host]\n{KEY}", "producers.host.stages is required"),
        (f"[producers.host]\n{KEY}\nstages = []", "producers.host.stages"),
        (f'[producers.host]\n{KEY}\nstages = ["seal"]', "producers.host.stages: 'seal'"),
        (f'[producers.host]\n{KEY}\nstages = ["tool"]\nseals = true', "producers.host.seals"),
        (
            f'[producers.db.witness]\n{KEY}\nstages = ["effect"]',
            "producers.db.witness is an unknown key",
        ),
        ('[producers.host]\nkeys = []\nstages = ["tool"]', "host.keys is required"),
        ('[producers.host]\nkeys = ["ed25519:AA=="]\nstages = ["tool"]', "producers.host.keys"),
        ('[bindings.tenant]\nfield = "tenant"', "must be like custom.tenant"),
        ('[bindings.Tenant]\nfield = "custom.tenant"', "is not a name like"),
        ('[bindings.missing_tool]\nfield = "custom.x"', "another rule has this name"),
        ('[bindings.x]\nfield = "custom.x"\nmust_be = "less"', "bindings.x.must_be"),
        ('[bindings.x]\nfield = "custom.x"\nhypothesis = { why = "" }', "bindings.x.hypothesis"),
        ('[rules.x]\npython = "rules.py"', "must be like rules.py:MyRule"),
        ('[rules.x]\npython = "absent.py:Rule"', "FileNotFoundError"),
        ('[rules.x]\npython = "no_such_module:Rule"', "ModuleNotFoundError"),
        ('[rules.x]\npython = "collections:Counter"', "a method check(actions)"),
        ('[rules.x]\npython = "sys:exit"', "SystemExit"),
    ],
)
def test_a_bad_policy_is_refused_with_its_file_and_cause(path, text, cause):
    path.write_text(text)
    with pytest.raises(ConfigError) as refused:
        load_policy(path)
    assert str(refused.value).startswith(f"{path}: ")
    assert cause in str(refused.value)


def test_a_secret_pasted_in_place_of_a_public_key_is_not_echoed(path):
    path.write_text('[producers.host]\nkeys = ["hunter2hunter2"]\nstages = ["tool"]')
    with pytest.raises(ConfigError) as refused:
        load_policy(path)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_reads_as_windows_saves_it(path, encoding):
    path.write_bytes('trusted_sources = ["café"]\r\n'.encode(encoding))
    assert load_policy(path).trusts("café")


def test_an_empty_policy_is_the_default_and_relaxes_nothing(path):
    path.write_text("")
    assert load_policy(path) == Policy()
    assert Policy().relaxed() == ()


def test_a_report_lists_what_its_policy_relaxed_and_not_what_it_tightened():
    policy = policy_of(
        """
        clock_skew_seconds = 90
        privileged_capabilities = ["filesystem.*", "process.execute", "mail.send"]
        require_verified = ["targets"]
        trusted_sources = ["crm:*"]
        shared_memory_owners = ["team"]
        levels = { missing_effect = "note", clock_skew = "violation" }
        operations = [{ match = "read*", levels = { target_mismatch = "quarantine" } }]
        """
    )
    assert validate([], policy).relaxed == (
        "missing_effect is a note, not a quarantine",
        "target_mismatch is a quarantine, not a violation for operations that match read*",
        "clocks may differ by 90 seconds, not 30",
        "the capability network.egress is not privileged",
        "arguments.digest need not be verified",
        "sources that match crm:* are trusted",
        "memory whose owner matches team is shared",
    )


def test_a_star_matches_as_in_a_shell():
    def words(letters):
        return ["".join(w) for n in range(1, 5) for w in itertools.product(letters, repeat=n)]

    texts = words("ab")
    for pattern in words("ab*"):
        policy = Policy(trusted_sources=[pattern])
        assert list(filter(policy.trusts, texts)) == fnmatch.filter(texts, pattern)


def test_a_pattern_with_many_stars_does_not_backtrack():
    assert not Policy(trusted_sources=["*a" * 40 + "*b*"]).trusts("a" * 10_000)


def test_the_policies_in_the_docs_load(path):
    page = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
    (rule,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    path.with_name("our_rules.py").write_text(rule)
    policies = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert policies
    for text in policies:
        path.write_text(text)
        assert load_policy(path) != Policy()
