"""conda-forge's etcd, API server, controllers and scheduler, on loopback, with Helm and kubectl."""

import json
import os
import secrets
import subprocess

from tests.support import conda
from tests.support.programs import ROOT, free_port, peer, wait_for

CHART = ROOT / "deploy" / "helm" / "fastpath"
PACKAGES = (
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd=3.4.16",
    "kubernetes-helm=4.2.0",
)
_CONTROLLERS = "daemonset,deployment,replicaset,serviceaccount,garbagecollector,nodelifecycle"
_CONTROLLERS += ",root-ca-certificate-publisher-controller"


def tools():
    """The folder of those packages' programs."""
    return conda.environment("kubernetes", PACKAGES) / "bin"


class ControlPlane:
    def __init__(self, spawn, folder):
        self.folder, self.port = folder, free_port()
        self._spawn, self._tools, self._token = spawn, tools(), secrets.token_hex(16)
        self._processes = {}
        self._kubeconfig = folder / "kubeconfig"
        self._start_api_server()
        wait_for(self._has_certificate, "the API server's certificate", 120, 0.3)
        self._kubeconfig.write_text(self.kubeconfig(f"127.0.0.1:{self.port}"))
        self.wait_for(
            lambda: not self.kubectl("get", "--raw=/readyz", check=False).returncode,
            "the API server",
        )
        client = f"--kubeconfig={self._kubeconfig}", "--secure-port=0", "--leader-elect=false"
        self._start("kube-scheduler", *client)
        self._start(
            "kube-controller-manager",
            *client,
            f"--controllers={_CONTROLLERS}",
            f"--root-ca-file={folder / 'apiserver.crt'}",
            "--node-monitor-grace-period=1h",  # an emulated node is often late
            "--node-startup-grace-period=1h",
        )

    def kubeconfig(self, address):
        cluster = {
            "server": f"https://{address}",
            "tls-server-name": "kubernetes",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        return json.dumps(
            {
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": {"token": self._token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )

    def kubectl(self, *arguments, **options):
        return self._run("kubectl", *arguments, **options)

    def helm(self, *arguments, **options):
        return self._run("helm", *arguments, **options)

    def shell(self, script, cwd):
        return self._run("/bin/sh", "-ec", script, cwd=cwd)

    def install(self, namespace, values, chart=CHART, **options):
        """Or upgrade."""
        where = "fastpath", chart, f"--namespace={namespace}", "--values=-"
        return self.helm("upgrade", "--install", *where, input=json.dumps(values), **options)

    def apply(self, kind, name, api="v1", metadata=None, **body):
        names = {"apiVersion": api, "kind": kind, "metadata": {"name": name, **(metadata or {})}}
        self.kubectl("apply", "--filename=-", input=json.dumps(names | body))

    def get(self, kind, namespace="default"):
        found = self.kubectl("get", kind, f"--namespace={namespace}", "--output=json").stdout
        return json.loads(found)["items"]

    def wait_for(self, condition, what, timeout=120, interval=0.5):
        def check():
            for name, process in self._processes.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-4000:]
            return condition()

        return wait_for(check, what, timeout, interval)

    def _has_certificate(self):
        return (self.folder / "apiserver.key").exists()

    def _start_api_server(self):
        folder = self.folder
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--data-dir={folder / 'etcd'}",
            *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        )
        (folder / "tokens").write_text(f"{self._token},test,1,system:masters\n")
        key = folder / "accounts.key"
        subprocess.run([peer("openssl"), "genrsa", "-out", key, "2048"], check=True)
        self._start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            *("--bind-address=127.0.0.1", f"--secure-port={self.port}", f"--cert-dir={folder}"),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--token-auth-file={folder / 'tokens'}", "--authorization-mode=RBAC"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--allow-privileged=false",
        )

    def _start(self, program, *flags):
        with open(self.folder / f"{program}.log", "w") as log:
            command = [self._tools / program, *flags]
            self._processes[program] = self._spawn(command, stdout=log, stderr=log, env={})

    def _run(self, program, *arguments, check=True, **options):
        # Nothing of the user's: neither a cluster of theirs, nor a proxy.
        path = f"{self._tools}:{os.defpath}"
        own = {"KUBECONFIG": self._kubeconfig, "HOME": self.folder, "PATH": path}
        command = [self._tools / program, *arguments]
        done = subprocess.run(command, env=own, capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done


def add_operator_kinds(plane):
    """The Prometheus operator's two kinds, without its schemas, which no package here has."""
    group = "monitoring.coreos.com"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    for kind in "PodMonitor", "PrometheusRule":
        plural = f"{kind.lower()}s"
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        }
        plane.apply(
            "CustomResourceDefinition", f"{plural}.{group}", "apiextensions.k8s.io/v1", spec=spec
        )
    plane.kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all")


def add_namespace(plane, name, security):
    labels = {"pod-security.kubernetes.io/enforce": security}
    plane.apply("Namespace", name, metadata={"labels": labels})
