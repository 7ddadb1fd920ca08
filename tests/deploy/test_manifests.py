"""Each way to deploy passes its validator, and the real binary works with the command and variables that it gives."""

import base64
import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest
from conftest import REFUNDS
from harness import ASSENT, ROOT, body, free_port, ok, run
from harness.postgres import unprivileged

from . import manual
from .programs import DEPLOY, background, call, wait_for

DRAIN_SECONDS = int(re.search(r"GRACE: .*from_secs\((\d+)\)", (ROOT / "crates/server/src/listen.rs").read_text())[1])


def pairs(lines):
    return dict(line.split("=", 1) for line in lines if re.match(r"\w+=", line))


def instructions(name):
    """Of the image's last stage."""
    return re.findall(rf"^{name} (.*)$", (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2], re.M)


IMAGE_COMMAND = json.loads(*instructions("ENTRYPOINT")) + json.loads(*instructions("CMD"))
IMAGE_ENV = pairs(instructions("ENV"))
IMAGE_PORT = int(*instructions("EXPOSE"))


@pytest.fixture(scope="module")
def root():
    """A folder that anyone can read, with the binary where the image and the unit have it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "usr/local/bin").mkdir(parents=True)
        shutil.copy(ASSENT, f"{folder}/usr/local/bin/assent")
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        yield folder


@pytest.fixture
def deploy(tmp_path):
    return shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))


@contextlib.contextmanager
def serving(root, command, env):
    """Not as root, with no variables but these, and on a free port. It has to give a verdict, and to stop cleanly."""
    address = f"127.0.0.1:{free_port()}"
    url, env = f"http://{address}", env | {"ASSENT_LISTEN": address, "ASSENT_URL": f"http://{address}"}

    def assent(*args, **changes):
        return {"args": [root + command[0], *args], "env": env | changes, "text": True, **unprivileged()}

    for name in env.keys() - {"ASSENT_URL"}:
        spoilt = subprocess.run(**assent(*command[1:], **{name: "?"}), capture_output=True, timeout=30)
        assert spoilt.returncode in (1, 2), f"{name} is not read"

    with subprocess.Popen(**assent(*command[1:])) as process:
        try:
            wait_for(f"{url}/readyz")
            admin_key = subprocess.check_output(**assent("tenants", "create", "acme")).strip()
            admin = {"ASSENT_URL": url, "ASSENT_TENANT": "acme", "ASSENT_ADMIN_KEY": admin_key}
            run("policy", "push", "-", input=REFUNDS, env=admin)
            headers = {"X-API-Key": run("agents", "create", "desk", env=admin).stdout.strip()}
            assert ok(httpx.post(f"{url}/resolve", json=body("free.a"), headers=headers))["verdict"] == "allow"
            yield url
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_image_holds_what_the_binary_needs():
    assert int(instructions("USER")[0].split(":")[0]) > 0
    assert f"--from=build /src/target/release/assent {IMAGE_COMMAND[0]}" in instructions("COPY")
    assert {"ASSENT_LISTEN": f"0.0.0.0:{IMAGE_PORT}", "ASSENT_URL": f"http://127.0.0.1:{IMAGE_PORT}"} == IMAGE_ENV
    libraries = set(re.findall(r"NEEDED.*\[(lib[^.]+)", call("readelf", "--dynamic", ASSENT)))
    assert {"libc"} <= libraries <= {"libc", "libm", "libgcc_s"}


def test_the_images_context_is_a_whole_workspace(tmp_path):
    for pattern in re.findall(r"^!(.*)$", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M):
        call("cp", "-a", *ROOT.glob(pattern), tmp_path)
    rust = json.loads(call("cargo", "metadata", "--locked", "--no-deps", cwd=tmp_path))["packages"][0]["rust_version"]
    assert f"FROM rust:{rust}-" in (DEPLOY / "Dockerfile").read_text()
    for source in tmp_path.glob("crates/*/src/**/*.rs"):
        crate = Path(*source.parts[: len(tmp_path.parts) + 2])
        for name in re.findall(r'include_(?:str|bytes)!\("(.*?)"', source.read_text()):
            assert (source.parent / name).resolve(strict=True).is_relative_to(crate), "its package would lack it"


def test_compose(root, deploy, guarded_postgres):
    with pytest.raises(AssertionError, match="required variable"):
        call("docker-compose", "config", cwd=deploy)
    manual.follow(*manual.blocks("Compose"), deploy)
    with pytest.raises(AssertionError, match="cannot overwrite"):
        manual.follow(*manual.blocks("Compose"), deploy)
    added = {"ASSENT_PUBLIC_URL": "https://gate.example.com", "ASSENT_METRICS_KEY": "m" * 32}
    services = json.loads(call("docker-compose", "config", "--format=json", cwd=deploy, env=added))["services"]
    assent, theirs = services["assent"], services["postgres"]["environment"]
    assert added.items() <= assent["environment"].items()
    assert Path(assent["build"]["context"], assent["build"]["dockerfile"]).exists()
    assert [(port["host_ip"], port["target"]) for port in assent["ports"]] == [("127.0.0.1", IMAGE_PORT)]
    assert int(assent["stop_grace_period"].removesuffix("s")) > DRAIN_SECONDS

    # What the Postgres image does with its variables.
    user = theirs["POSTGRES_USER"]
    guarded_postgres.sql("postgres", f"ALTER ROLE {user} PASSWORD '{theirs['POSTGRES_PASSWORD']}'")
    guarded_postgres.sql("postgres", f"DROP DATABASE IF EXISTS {user} (FORCE)")
    guarded_postgres.sql("postgres", f"CREATE DATABASE {user}")
    call(*services["postgres"]["healthcheck"]["test"][1:], env={"PGPORT": str(guarded_postgres.port)})
    env = IMAGE_ENV | assent["environment"]
    env["DATABASE_URL"] = env["DATABASE_URL"].replace("@postgres/", f"@127.0.0.1:{guarded_postgres.port}/")
    with serving(root, IMAGE_COMMAND, env):
        pass


@pytest.fixture
def cluster(tmp_path, stack):
    """The variables for an API server that has no nodes."""
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [f"--listen-client-urls={store}", f"--advertise-client-urls={store}", f"--listen-peer-urls={peer}"]
    stack.enter_context(background("etcd", *etcd, folder=tmp_path))
    call("openssl", "genrsa", "-out", tmp_path / "accounts.key")
    (tmp_path / "tokens").write_text("token,admin,1,system:masters")
    options = f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens --service-account-issuer=tests
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"""
    stack.enter_context(background("kube-apiserver", *options.split(), folder=tmp_path))
    wait_for(f"https://127.0.0.1:{port}/readyz", headers={"Authorization": "Bearer token"})
    env = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
    for step in (
        f"set-cluster tests --server=https://127.0.0.1:{port} --certificate-authority=apiserver.crt",
        "set-credentials tests --token=token",
        "set-context tests --cluster=tests --user=tests --namespace=assent",
        "use-context tests",
    ):
        call("kubectl", "config", *step.split(), env=env, cwd=tmp_path)
    return env


def test_kubernetes(root, deploy, cluster, database_url, guarded_postgres):
    def kubectl(*args, **options):
        return json.loads(call("kubectl", *args, "--output=json", "--warnings-as-errors", env=cluster, **options))

    manual.follow(*manual.blocks("Kubernetes"), deploy, cluster | {"DATABASE_URL": database_url})
    deployment, service, budget = (kubectl("get", kind, "assent")["spec"] for kind in ("deploy", "service", "pdb"))
    labels = deployment["template"]["metadata"]["labels"]
    assert service["selector"] == budget["selector"]["matchLabels"] == labels
    assert deployment["replicas"] > budget["maxUnavailable"] > 0

    # Pod Security judges pods, and no controller is here to make them or their account.
    kubectl("create", "serviceaccount", "default")
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": deployment["template"]["spec"]}
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        kubectl("create", "--filename=-", input=json.dumps(pod | {"spec": pod["spec"] | {"securityContext": {}}}))
    pod = kubectl("create", "--filename=-", input=json.dumps(pod))["spec"]
    (container,) = pod["containers"]
    assert pod["terminationGracePeriodSeconds"] > container["lifecycle"]["preStop"]["sleep"]["seconds"] + DRAIN_SECONDS
    assert container["image"].endswith(f":{run('--version').stdout.split()[1]}")

    settings, secrets = container["envFrom"]
    env = IMAGE_ENV | kubectl("get", "configmap", settings["configMapRef"]["name"])["data"]
    for name, value in kubectl("get", "secret", secrets["secretRef"]["name"])["data"].items():
        env[name] = base64.b64decode(value).decode()
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert {ports[name] for name in [service["ports"][0]["targetPort"], *(one["port"] for one in probes)]} == {
        IMAGE_PORT
    }
    with serving(root, IMAGE_COMMAND, env) as url:
        assert [httpx.get(url + probe["path"]).status_code for probe in probes] == [200, 200, 200]
        guarded_postgres.sql("postgres", "DROP DATABASE assent (FORCE)")
        assert [httpx.get(url + probe["path"], timeout=30).status_code for probe in probes] == [200, 200, 503]


def test_systemd(root, tmp_path, database_url):
    text, moved = (DEPLOY / "assent.service").read_text(), tmp_path / "assent.service"
    moved.write_text(text.replace("ExecStart=", f"ExecStart={root}"))
    # It only warns of a setting that it does not know.
    assert "assent.service" not in call("systemd-analyze", "verify", moved, stderr=subprocess.STDOUT)
    call("systemd-analyze", "security", "--offline=true", "--threshold=20", moved)

    unit = pairs(text.splitlines())
    assert int(unit["TimeoutStopSec"]) > DRAIN_SECONDS
    manual.follow(*manual.blocks("systemd"), tmp_path, {"DATABASE_URL": database_url})
    file = tmp_path / Path(unit["EnvironmentFile"]).relative_to("/etc/assent")
    assert file.stat().st_mode & 0o077 == 0
    with serving(root, unit["ExecStart"].split(), pairs(file.read_text().splitlines())):
        pass
