"""Times cameo on an NVIDIA GPU beside PyTorch with CUDA graphs, at batch 1 and 32 and in each precision.

    python bench/compare_cuda.py KIT

KIT is the folder that `make device-kit` packs. Both engines are timed from inputs in the host's memory to outputs in
it. PyTorch runs the same networks with random weights, and gets the fastest of its memory formats. Its BERT gets no
attention mask, which lets it use its fastest attention.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from timm import create_model
from transformers import BertConfig, BertModel

TOKENS = 128
PRECISIONS = {"f32": torch.float32, "tf32": torch.float32, "bf16": torch.bfloat16}


def median_ms(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_graph(forward: Callable[[Any], Any], on_host: Any, seconds: float) -> float:
    on_device = on_host.cuda()
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        forward(on_device)  # cuDNN times its algorithms here, which it cannot do during a capture.
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        result = forward(on_device).float()
    answer = result.cpu()

    def run() -> None:
        on_device.copy_(on_host)
        graph.replay()
        answer.copy_(result)

    return median_ms(run, seconds)


def time_pytorch(name: str, network: Any, batch: int, precision: str, seconds: float) -> float:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "f32"
    dtype = PRECISIONS[precision]
    network.to("cuda", dtype)
    if name == "bert":
        return time_graph(lambda ids: network(ids).last_hidden_state, torch.randint(30000, (batch, TOKENS)), seconds)

    def time_in(layout: Any) -> float:
        network.to(memory_format=layout)
        images = torch.randn(batch, 3, 224, 224)
        return time_graph(lambda x: network(x.to(dtype, memory_format=layout)), images, seconds)

    return min(time_in(torch.contiguous_format), time_in(torch.channels_last))


def time_cameo(kit: Path, name: str, batch: int, precision: str, seconds: float) -> float:
    command = [f"{kit}/bin/cameo", "bench", f"{kit}/models/{name}/model.onnx", "--device=cuda", "--random", "--json"]
    command += [f"--precision={precision}", f"--seconds={seconds}", f"--dim=batch_size={batch}"]
    command += [f"--dim=sequence_length={TOKENS}"] if name == "bert" else []
    return float(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["latency_ms"]["p50"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Time cameo beside PyTorch with CUDA graphs.")
    parser.add_argument("kit", type=Path)
    parser.add_argument("--seconds", type=float, default=1, help="how long to time each row of each engine")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    networks = {"resnet50": create_model("resnet50"), "bert": BertModel(BertConfig(), add_pooling_layer=False)}

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Model | Batch | Precision | cameo, ms | PyTorch, ms | Speed |\n|---|---|---|---|---|---|")
    for name, network in networks.items():
        for precision in PRECISIONS:
            for batch in (1, 32):
                theirs = time_pytorch(name, network.eval(), batch, precision, arguments.seconds)
                ours = time_cameo(arguments.kit, name, batch, precision, arguments.seconds)
                print(
                    f"| {name} | {batch} | {precision} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f}x |", flush=True
                )


if __name__ == "__main__":
    main()
