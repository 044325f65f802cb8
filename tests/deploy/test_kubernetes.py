"""The manifests in a real API server, and the containers of the pods that they make.

The cluster has no node. So the test does a kubelet's part, for one pod of each Deployment.
"""

import base64
import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
from functools import partial

import pytest
import trustme
import yaml

import ripresa
from engine_service.store.vault import new_key
from ripresa_cli.local.processes import Process
from ripresa_cli.local.stack import wait_until_listening
from tests.deploy.containers import USER, decide_from_a_mail, run
from tests.support.post import PostOffice
from tests.support.shell import ROOT
from tests.support.site import Visitor
from tests.support.waiting import until

kubectl = partial(run, "kubectl")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Its default namespace admits only pods of the `restricted` level."""
    authority, token = trustme.CA(), secrets.token_hex()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "api-ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "api.pem")
    issued.private_key_pem.write_to_path(tmp_path / "api.key")
    (tmp_path / "tokens").write_text(f"{token},admin,1,system:masters\n")
    monkeypatch.setenv("KUBECONFIG", str(config := tmp_path / "kubeconfig"))
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    server = ["--server=https://127.0.0.1:6443", f"--certificate-authority={tmp_path}/api-ca.pem"]
    kubectl("config", "set-cluster", "test", *server)
    kubectl("config", "set-credentials", "test", f"--token={token}")
    kubectl("config", "set-context", "test", "--cluster=test", "--user=test")
    kubectl("config", "use-context", "test")

    with contextlib.ExitStack() as stack:

        def start(command):
            name, *flags = command.split()
            log = stack.enter_context((tmp_path / f"{name}.log").open("wb"))
            process = Process([shutil.which(name), *flags], cwd=tmp_path, stdout=log, stderr=log)
            stack.callback(process.kill)
            return process

        wait_until_listening("127.0.0.1:2379", start("etcd"))
        start(
            "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --token-auth-file=tokens"
            " --bind-address=127.0.0.1 --advertise-address=127.0.0.1"
            " --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24"
            " --tls-cert-file=api.pem --tls-private-key-file=api.key"
            " --service-account-issuer=test --service-account-key-file=api.key"
            " --service-account-signing-key-file=api.key"
        )
        ready = ["kubectl", "get", "--raw=/readyz"]
        until(lambda: subprocess.run(ready, capture_output=True).returncode == 0, 90, pause=1)
        start(
            f"kube-controller-manager --kubeconfig={config} --leader-elect=false --secure-port=0"
            " --controllers=deployment,replicaset,serviceaccount"
        )
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        kubectl("label", "namespace", "default", *levels)
        yield


def get(*what):
    return json.loads(kubectl("get", *what, "--output=json"))


def apply(documents):
    options = ["--validate=strict", "--warnings-as-errors", "--dry-run=server", "--filename=-"]
    return kubectl("apply", *options, input=documents)


def stored(kind, name):
    data = get(kind, name)["data"]
    return {k: base64.b64decode(v).decode() for k, v in data.items()} if kind == "secret" else data


def environment_of(container):
    found = {}
    for each in container.get("envFrom", ()):
        found |= stored("configmap", each["configMapRef"]["name"])
    for each in container["env"]:
        match each.get("valueFrom"):
            case None:
                found[each["name"]] = each["value"]
            case {"secretKeyRef": {"name": name, "key": key} as source}:
                if key in (data := stored("secret", name)) or not source.get("optional"):
                    found[each["name"]] = data[key]
            case {"configMapKeyRef": {"name": name, "key": key}}:
                found[each["name"]] = stored("configmap", name)[key]
            case {"resourceFieldRef": {"resource": "limits.memory"}}:
                gibibytes = container["resources"]["limits"]["memory"].removesuffix("Gi")
                found[each["name"]] = int(gibibytes) << 30
            case other:
                pytest.fail(f"this test cannot read {other}")
    return found


def volumes_of(pod, folder):
    """Its one volume, a Secret, with the mode and the group that the pod asks for."""
    [volume], [mount] = pod["volumes"], pod["containers"][0]["volumeMounts"]
    source, data = volume["secret"], stored("secret", volume["secret"]["secretName"])
    folder.mkdir()
    for item in source.get("items") or [{"key": key, "path": key} for key in data]:
        (file := folder / item["path"]).write_text(data[item["key"]])
        file.chmod(source["defaultMode"])
        os.chown(file, 0, pod["securityContext"].get("fsGroup", 0))
    return {mount["mountPath"]: folder}


def test_the_manual_s_commands_make_pods_that_decide_an_approval_from_its_mail(
    cluster, containers, database_url, tmp_path
):
    office = containers.enter_context(contextlib.closing(PostOffice().open()))
    init = [*containers.entrypoint, "admin", "init", "acme", "--json"]
    tokens = json.loads(containers.run(init, {"RIPRESA_DATABASE_URL": database_url}))
    authority = trustme.CA()
    issued = authority.issue_cert("ripresa-engines", "localhost")
    for name, text in {
        "database-url": database_url,
        "secret-keys": new_key(),
        "smtp-url": office.url,
        "console-key": new_key(),
        "token": tokens["worker"],
        "tls.crt": issued.cert_chain_pems[0].bytes().decode(),
        "tls.key": issued.private_key_pem.bytes().decode(),
        "ca.crt": authority.cert_pem.bytes().decode(),
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")

    manifests = kubectl("kustomize", ROOT / "deploy/kubernetes")
    apply(manifests)
    for right, wrong, complaint in (
        ("minReadySeconds", "minReadySecond", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "would violate PodSecurity"),
    ):
        with pytest.raises(AssertionError, match=complaint):
            apply(manifests.replace(right, wrong))
    page = (ROOT / "docs/how-to/deploying.md").read_text()
    run("bash", "-ec", re.search(r"(?s)```sh\n(kubectl .*?)```", page)[1], cwd=tmp_path)
    until(lambda: len(get("pods")["items"]) == 6, 60, pause=1)

    def pod_of(labels):
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        pod, twin = get("pods", f"--selector={selector}")["items"]
        assert pod["spec"]["containers"] == twin["spec"]["containers"]
        return pod["spec"]

    for service in yaml.safe_load_all(manifests):
        if service["kind"] == "Service":
            served = pod_of(service["spec"]["selector"])["containers"][0]["ports"]
            wanted = {each["targetPort"] for each in service["spec"]["ports"]}
            assert wanted <= {each["name"] for each in served}

    for component in ("engine", "worker", "console"):
        pod = pod_of({"app.kubernetes.io/component": component})
        [container] = pod["containers"]
        assert pod["securityContext"]["runAsUser"] == USER
        settings = environment_of(container), volumes_of(pod, tmp_path / component)
        [port, *_] = [each["containerPort"] for each in container.get("ports", ())] or [None]
        containers.start(container["args"], *settings, port=port)
        for probe in (value for name, value in container.items() if name.endswith("Probe")):
            if "exec" in probe:
                containers.run(probe["exec"]["command"], *settings)
            else:
                path = probe["httpGet"]["path"]
                assert Visitor(f"http://127.0.0.1:{port}").get(path).status == 200

    tls = ripresa.Tls(ca=str(tmp_path / "ca.crt"))
    with ripresa.Client("localhost:7477", tokens["admin"], tls=tls) as client:
        decide_from_a_mail(client, office, "https://flows.example.com")
    assert containers.users() == {USER}
