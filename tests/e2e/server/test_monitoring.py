"""Metrics and logs."""

import json
import re
import subprocess
import urllib.error
import urllib.request

import numpy as np

from serving import floats, refused, wait_until
from toy_models import LOOKUP, times


def test_prometheus_scrapes_the_server(serve, repository, tmp_path):
    awkward = 'a "quoted"\\\nname'
    server = serve(repository.add("m", LOOKUP).add(awkward, times(2)))
    server.infer(awkward, {"x": floats(1)})
    for _ in range(3):
        server.infer("m", {"x": np.array([0])})
    with refused("INVALID_ARGUMENT"):
        server.infer("m", {"x": np.array([9])})

    targets = [{"targets": [f"127.0.0.1:{server.offer['metrics_port']}"]}]
    job = {"job_name": "cameo", "scrape_interval": "100ms", "static_configs": targets}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as prometheus:
        try:
            port = next(
                found[1] for line in prometheus.stderr if (found := re.search(r"127\.0\.0\.1:([1-9]\d*)", line))
            )

            def query(expression):
                try:
                    with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/v1/query?query={expression}") as reply:
                        samples = json.load(reply)["data"]["result"]
                except urllib.error.HTTPError:  # still starting
                    return {}
                return {sample["metric"].get("model"): float(sample["value"][1]) for sample in samples}

            assert wait_until(lambda: query("nv_inference_request_success")) == {"m": 3, awkward: 1}
            assert query("sum(nv_inference_request_failure)") == {None: 1}
            assert query("cameo_batch_size_count")["m"] == 4
            assert query("histogram_quantile(0.5,cameo_request_duration_seconds_bucket)")["m"] > 0
            assert query("nv_cpu_memory_used_bytes")[None] > 1e6
        finally:
            prometheus.kill()


def test_logs_carry_ids_and_keep_names_on_one_line(serve, repository):
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    repository.add("m", times(2))
    text, as_json = (serve(repository, "--log-verbose=1", f"--log-format={form}") for form in ["text", "json"])
    for server in [text, as_json]:
        for protocol in ["grpc", "http"]:
            server.infer("m", {"x": floats(1)}, protocol, request_id=protocol, headers={"traceparent": trace})
        with refused("NOT_FOUND"):
            server.infer('x"\nerror forged', {"x": floats(1)})

    entries = [json.loads(line) for line in as_json.log.splitlines()]
    assert [entry["id"] for entry in entries if entry.get("traceparent") == trace] == ["grpc", "http"]
    assert f'id="http" traceparent="{trace}"' in text.log
    assert all(re.match(r"\d{4}-", line) for line in text.log.splitlines())
