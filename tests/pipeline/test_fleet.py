"""What a fleet needs, on the real Collector: a health check, tokens, reloading, and the image."""

import os
import re
import signal
import subprocess

import httpx
import pytest
import yaml

from otel_evidence.config.policy import load_policy
from otel_evidence.contract import names
from tests.pipeline.shipped import FOLDER, last_verdicts
from tests.services.tools import ROOT, free_port, wait_for
from tests.validate.evidence import chain, to_spans

pytestmark = pytest.mark.service


def test_the_overlay_answers_a_health_check_and_takes_only_listed_tokens(
    shipped, backend, tmp_path
):
    tokens, health = tmp_path / "tokens", f"127.0.0.1:{free_port()}"
    tokens.write_text("old\nnew\n")
    collector = shipped(
        "jaeger.yaml",
        overlay="fleet/overlay.yaml",
        JAEGER_URL=backend.http_url,
        LISTEN_HEALTH=health,
        TOKEN_FILE=str(tokens),
    )

    def status(token):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return httpx.post(f"{collector.http_url}/v1/traces", json={}, headers=headers).status_code

    assert httpx.get(f"http://{health}/").status_code == 200
    assert [status(token) for token in ("old", "new", "other", None)] == [200, 200, 401, 401]
    tokens.write_text("new\n")
    wait_for(lambda: (status("old"), status("new")) == (401, 200), "the new list of tokens")


def test_a_hangup_reloads_the_policy_and_keeps_open_actions(shipped, backend, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text("")
    environment = {"EVIDENCE_POLICY": str(policy), "EVIDENCE_WAIT": "1h"}
    collector = shipped("jaeger.yaml", JAEGER_URL=backend.http_url, **environment)
    *approval, tool, effect = chain()
    collector.send(to_spans(approval))

    policy.write_text('[levels]\nmissing_effect = "violation"\n')
    os.kill(collector.pid, signal.SIGHUP)
    wait_for(lambda: collector.log.count("Everything is ready") == 2, "the reload")
    collector.send(to_spans([tool | {names.PRINCIPAL: "someone else"}, effect]))

    wait_for(lambda: last_verdicts(backend.spans), "the verdict")
    assert list(last_verdicts(backend.spans).values()) == [("violation", "principal_mismatch")]
    identities = {span.attributes.get(names.VERDICT_POLICY) for span in backend.spans}
    assert identities == {None, load_policy(policy).identity}

    policy.write_text("not a policy")
    os.kill(collector.pid, signal.SIGHUP)
    wait_for(lambda: not collector.is_running, "the Collector's exit")


def test_the_helm_values_give_the_image_a_configuration_that_loads(collector_binary, tmp_path):
    values = yaml.safe_load((FOLDER / "fleet/helm-values.yaml").read_text())
    image = (ROOT / "collector/Dockerfile").read_text()
    (copied_to,) = re.findall(r"^COPY collector-config (\S+)$", image, re.M)
    environment = dict(re.findall(r"^ENV (\w+)=(\S+)$", image, re.M))
    environment |= {each["name"]: each["value"] for each in values["extraEnvs"]}
    for mount in values["extraVolumeMounts"]:
        (folder := tmp_path / mount["name"]).mkdir()
        environment = {
            k: v.replace(mount["mountPath"], str(folder)) for k, v in environment.items()
        }
    (tmp_path / "policy/policy.toml").write_text("")
    (tmp_path / "tokens/tokens").write_text("token")
    arguments = [each.replace(copied_to, str(FOLDER)) for each in values["command"]["extraArgs"]]

    command = [collector_binary, "validate", *arguments]
    checked = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert checked.returncode == 0, checked.stderr
    assert f'ENTRYPOINT ["/{values["command"]["name"]}"]' in image
