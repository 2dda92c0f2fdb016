"""TLS and API keys."""

import http.client
import ssl

import pytest
import tritonclient.grpc as triton_grpc

from serving import floats, inputs_for, message_for, refused
from toy_models import times


def https_status(server, pem, identity):
    context = ssl.create_default_context(cafile=pem / "server.pem")
    if identity:
        context.load_cert_chain(pem / f"{identity}.pem", pem / f"{identity}.key")
    connection = http.client.HTTPSConnection(server.http_address, context=context)
    try:
        connection.request("GET", "/v2/models/m")
        return connection.getresponse().status
    finally:
        connection.close()


def grpcs_answer(server, pem, identity):
    files = {"private_key": pem / f"{identity}.key", "certificate_chain": pem / f"{identity}.pem"} if identity else {}
    with triton_grpc.InferenceServerClient(
        server.grpc_address, ssl=True, root_certificates=pem / "server.pem", **files
    ) as client:
        return client.infer("m", inputs_for({"x": floats(1)})).as_numpy("y")


def test_tls(serve, repository, pem):
    server = serve(repository.add("m", times(2)), "--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key")
    assert (https_status(server, pem, None), grpcs_answer(server, pem, None)) == (200, 2)
    with refused("UNAVAILABLE"):
        server.grpc.is_server_live()
    with pytest.raises((OSError, http.client.HTTPException)):
        server.call("GET", "/v2")


def test_mutual_tls(serve, repository, pem):
    files = ["--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key", "--tls-client-ca", pem / "client.pem"]
    server = serve(repository.add("m", times(2)), *files)
    for identity in [None, "stranger"]:
        with pytest.raises(OSError):
            https_status(server, pem, identity)
        with refused("UNAVAILABLE"):
            grpcs_answer(server, pem, identity)
    assert (https_status(server, pem, "client"), grpcs_answer(server, pem, "client")) == (200, 2)


def test_tritons_flags_secure_grpc_alone(serve, repository, pem):
    files = [f"--grpc-server-cert={pem}/server.pem", f"--grpc-server-key={pem}/server.key"]
    server = serve(repository.add("m", times(2)), "--grpc-use-ssl=1", *files)
    assert grpcs_answer(server, pem, None) == 2 and server.http.is_server_ready()


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_keys_guard_every_route_but_health(serve, repository, tmp_path):
    keys = tmp_path / "keys"
    keys.write_bytes("\ufeff# the web team\r\nuser\r\n\r\nadmin  manage\r\n".encode())
    server = serve(repository.add("m", times(2)), "--model-control-mode=explicit", "--api-key-file", keys)
    assert server.grpc.is_server_ready() and server.http.is_server_live()

    for headers in [{}, bearer("wrong"), bearer("manage")]:
        with refused("UNAUTHENTICATED"):
            server.infer("m", {"x": floats(1)}, headers=headers)
        with refused("UNAUTHENTICATED"):
            list(server.stub.ModelStreamInfer(iter([message_for("m", {})]), metadata=list(headers.items())))
        for path in ["/v2", "/v2/models/m/config", "/v2/models/stats", "/v2/nowhere"]:
            assert server.call("GET", path, headers=headers).status == 401
        assert server.call("GET", "/metrics", headers=headers, port="metrics_port").status == 401

    with refused("PERMISSION_DENIED"):
        server.grpc.load_model("m", headers=bearer("user"))
    for path in ["repository/index", "repository/models/m/unload", "systemsharedmemory/unregister"]:
        assert server.call("POST", f"/v2/{path}", headers=bearer("user")).status == 403
    server.grpc.load_model("m", headers=bearer("admin"))
    for protocol, key in [("grpc", "user"), ("http", "admin")]:
        assert server.infer("m", {"x": floats(1)}, protocol, headers=bearer(key))["y"] == 2
    assert "wrong" not in server.log


@pytest.mark.parametrize(("text", "cause"), [("# none\n", "no keys"), ("key admin\n", "keys:1:")])
def test_a_mistaken_key_file_stops_the_start(cameo, digits, tmp_path, text, cause):
    (tmp_path / "keys").write_text(text)
    assert cause in cameo("serve", digits / "model.onnx", "--api-key-file", tmp_path / "keys", status=1).stderr
