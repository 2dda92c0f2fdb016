"""Three replicas behind HAProxy, with the configuration that is in deploy/."""

import contextlib
import itertools
import os
import socket
import subprocess
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton_grpc

from serving import floats, inputs_for, under_load, wait_until
from toy_models import TOTAL, times

CONFIG = Path(__file__).parents[3] / "deploy" / "haproxy.cfg"


@contextlib.contextmanager
def balancer(replicas, folder):
    """Starts HAProxy. Yields a client of it, and a function that sends it an admin command."""

    def order(command):
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(folder / "admin"))
            admin.sendall(f"{command}\n".encode())
            return admin.makefile().read()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings = {"ADMIN_SOCKET": str(folder / "admin"), "BIND": f"fd@{listener.fileno()}"}
        for (name, replica), protocol in itertools.product(replicas.items(), ["grpc", "http"]):
            settings[f"{name}_{protocol}".upper()] = str(replica.offer[f"{protocol}_port"])
        command = ["/usr/sbin/haproxy", "-f", CONFIG, "-n", "100"]
        with subprocess.Popen(command, env=os.environ | settings, pass_fds=[listener.fileno()]) as haproxy:
            try:
                with triton_grpc.InferenceServerClient(f"127.0.0.1:{listener.getsockname()[1]}") as client:
                    assert client.is_server_ready(client_timeout=60)
                    yield client, order
            finally:
                haproxy.kill()


def test_a_rolling_restart_loses_no_request_and_moves_no_sequence(serve, repository, tmp_path_factory):
    repository.add("double", times(2)).add("total", TOTAL)
    replicas = {name: serve(repository, "--threads=1") for name in "abc"}
    ids = itertools.count(1)

    def work():
        assert client.infer("double", inputs_for({"x": floats(1)})).as_numpy("y") == 2
        sequence = next(ids)
        for step in range(5):
            place = {"sequence_id": sequence, "sequence_start": step == 0, "sequence_end": step == 4}
            result = client.infer(
                "total", inputs_for({"x": np.array([0])}), headers={"sequence": str(sequence)}, **place
            )
            assert result.as_numpy("y") == step + 1

    def await_traffic(replica):
        wait_until(lambda: all(replica.metric("nv_inference_count", model=model) > 5 for model in ["double", "total"]))

    def is_drained(name):
        def traffic():
            row = next(line for line in order("show stat").splitlines() if line.startswith(f"cameo,{name},")).split(",")
            return {"open": int(row[4]), "ever": int(row[7])}

        before = traffic()
        return before["open"] == 0 and replicas[name].metric("cameo_sequences") == 0 and traffic() == before

    with balancer(replicas, tmp_path_factory.mktemp("lb")) as (client, order), under_load(work):
        for name, old in replicas.items():
            await_traffic(old)
            order(f"set server cameo/{name} state drain")
            wait_until(lambda name=name: is_drained(name))
            old.process.terminate()
            assert old.process.wait() == 0

            new = serve(repository, "--threads=1")
            order(f"set server cameo/{name} addr 127.0.0.1 port {new.offer['grpc_port']}")
            order(f"set server cameo/{name} check-port {new.offer['http_port']}")
            order(f"set server cameo/{name} state ready")
            await_traffic(new)
