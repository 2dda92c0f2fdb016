"""Makes the seeds for each reader from the project's own models and requests, and fuzzes from them.

    make fuzz ARGS="900 model http"      seconds for each reader, and the readers; default: all

An input that fails is left in the working folder. Once its fault is mended, move it to kept/READER/.
"""

import argparse
import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import random_graphs
import toy_chats
import toy_folders
import toy_models
import toy_tokenizers
import toy_whisper
from serving import floats, json_input, message_for

ROOT = Path(__file__).parents[2]
KEPT = Path(__file__).with_name("kept")

ARRAYS = [
    np.arange(6, dtype=">i4").reshape(2, 3),
    np.asfortranarray(np.ones((2, 3), np.float16)),
    np.array(["é", "text"]),
    np.array([b"a", b"bc"]),
    np.array(True),
    np.zeros((0, 2)),
]

CONFIGS = [
    'max_batch_size: 4 input {name: "a" data_type: TYPE_FP32 dims: [1, 3] reshape {shape: [3]}}',
    "version_policy { specific { versions: [1] } } instance_group { kind: KIND_CPU count: 2 }",
    """max_batch_size: 2 dynamic_batching { priority_levels: 2 default_priority_level: 1
       priority_queue_policy { key: 1 value { default_timeout_microseconds: 10 max_queue_size: 2 } } }""",
    """model_warmup { batch_size: 1 count: 2
       inputs { key: "a" value { data_type: TYPE_FP32 dims: [2, 3] zero_data: true } }
       inputs { key: "b" value { data_type: TYPE_FP32 dims: [2, 3] random_data: true } } }""",
    """max_batch_size: 2 sequence_batching { max_sequence_idle_microseconds: 5
       state { input_name: "b" output_name: "sum" data_type: TYPE_FP32 dims: [3]
         initial_state { name: "s" data_type: TYPE_FP32 dims: [3] zero_data: true } } }""",
    """sequence_batching {
       control_input { name: "b" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] } } }""",
    """platform: "ensemble"
       input {name: "x" data_type: TYPE_FP32 dims: -1} output {name: "y" data_type: TYPE_FP32 dims: -1}
       ensemble_scheduling { step { model_name: "double" model_version: -1
         input_map {key: "x" value: "x"} output_map {key: "y" value: "y"} } }""",
    'parameters { key: "precision" value { string_value: "int8" } } output { name: "sum" label_filename: "labels" }',
]


TASK_CALLS = [
    ("/v1/embeddings", {"model": "encoder", "input": ["é", "a"], "dimensions": 2, "encoding_format": "base64"}),
    ("/v1/embeddings", {"input": [[1, 5, 2]], "truncate": True}),
    ("/v2/rerank", {"query": "a", "documents": ["a", {"text": "b"}], "top_n": 1, "return_documents": True}),
    ("/models/classifier/predict", {"inputs": [["a", "b"]], "raw_scores": True}),
    ("/models/tagger", {"inputs": "Ada Lovelace", "parameters": {"aggregation_strategy": "max", "stride": 1}}),
    (
        "/models/answerer",
        {"inputs": {"question": "a", "context": "Ada a a a"}, "parameters": {"max_seq_len": 7, "doc_stride": 1}},
    ),
    ("/models/encoder/tokenize", {"inputs": "a b"}),
    ("/models/encoder/decode", {"ids": [[1, 5]]}),
]


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def model_seeds():
    yield (ROOT / "examples/digits/model.onnx").read_bytes()
    yield from map(toy_models.serialized, [toy_models.COUNT, toy_models.TOTAL, toy_models.FILL])
    models = (random_graphs.generate(seed).model().SerializeToString() for seed in range(150))
    yield from (model for model in models if len(model) < 4000)


def json_seeds():
    values = {"floats": [[1.5, float("nan")]], "integers": 2**63, "text": ["é"], "sequence": [[1], [2, 3]]}
    text = json.dumps(values | {"optional": None, "map": {"1": 0.5}})
    return [text.encode(), text.encode("utf-16"), b'/* a */ {"floats": [], "optional": [true,],}']


def sound_seeds():
    kinds = [("WAV", "PCM_16"), ("WAV", "IMA_ADPCM"), ("RF64", "FLOAT"), ("FLAC", None), ("MP3", None), ("OGG", None)]
    samples = toy_whisper.say("hello", 0.05, 8000)[:, None] * [1, -0.5]
    files = [toy_whisper.encoded(samples, 8000, *kind) for kind in [*kinds, ("OGG", "OPUS")]]
    return [*files, b"ID3\4\0\0\0\0\0\2ab" + files[4]]


def form_seeds():
    fields = {'name="file"; filename="a;b.wav"\r\nContent-Type: audio/wav': "RIFF\r\n--", "name=model": "whisper"}
    body = "".join(
        f"--b\r\nContent-Disposition: form-data; {head}\r\n\r\n{value}\r\n" for head, value in fields.items()
    )
    return [f"multipart/form-data; boundary={boundary}\n{body}--b--\r\n".encode() for boundary in ["b", '"b"; a=b']]


def http_seeds():
    def post(model, body, header="Accept-Encoding\ngzip"):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        return f"POST\n/v2/models/{model}/infer\n{header}\n".encode() + body

    classes = [{"name": "y", "parameters": {"classification": 2, "binary_data": True}}]
    yield post("double", json_input([1, 2.5], id="a", outputs=classes, parameters={"priority": 1, "timeout": 5}))
    yield post("double", gzip.compress(json.dumps(json_input([1])).encode(), mtime=0), "Content-Encoding\ngzip")
    yield post("double", floats(1, 2).tobytes(), "Inference-Header-Content-Length\n0")
    yield post("total", json_input([1], datatype="INT64", parameters={"sequence_id": "s", "sequence_start": True}))
    yield post("text", json_input([["é"], ["b"]], datatype="BYTES"))
    binary = {"name": "x", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": 6}}
    head = json.dumps({"inputs": [binary]}).encode()
    yield post("text", head + b"\2\0\0\0ab", f"Inference-Header-Content-Length\n{len(head)}")
    for path, body in TASK_CALLS:
        yield f"POST\n{path}\n\n\n{json.dumps(body)}".encode()
    yield b'POST\n/v2/repository/index\n\n\n{"ready": true}'
    for path in ["", "/models/double/versions/1/config", "/models/d%6fuble/stats", "/systemsharedmemory/status"]:
        yield f"GET\n/v2{path}\n\n\n".encode()


def grpc_seeds():
    typed = message_for("text", {})
    typed.inputs.add(name="x", datatype="BYTES", shape=[2]).contents.bytes_contents.extend([b"a", b"bc"])
    classes = message_for("double", {"x": floats(1, 2)}, priority=1)
    classes.outputs.add(name="y").parameters["classification"].int64_param = 1
    step = message_for("total", {"x": np.array([1])}, sequence_id=1, sequence_start=True, sequence_end=True)
    return [message.SerializeToString() for message in [typed, classes, step]]


def tokenizer_seeds():
    for kind in toy_tokenizers.KINDS:
        yield toy_tokenizers.make(kind, texts=1).to_str().encode() + "\0é ab".encode()
    yield "\n".join(toy_folders.TOKENS).encode() + b"\0Lovelace"


def table_seeds():
    yield 'Title\n\nid,Amount,count,kind\n=1,"1,234.5",12.0, é \n,,,\n2,NA,true,"a ""b"""\n'.encode()
    yield b"\xef\xbb\xbf;a;b\r\n0;1,5;2e3\r\n1;1.234;\r\nTotal;1;2"
    yield b"1\t2\n3\t4\n"
    yield b'[{"id": "a", "amount": NaN, "count": 1, "kind": null}, {"kind": "b", "count": -2,},]'
    yield b'{"a": 1.5, "b": true}\n{"b": 2, "a": "3"}\n'


def photo_seeds():
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = np.random.default_rng(0).integers(0, 256, (5, 9, 3), np.uint8)
    for kind in ["JPEG", "PNG", "WEBP"]:
        yield saved(Image.fromarray(pixels).save, kind, exif=exif)
    yield saved(Image.fromarray(pixels[..., 0] * np.uint16(257)).save, "PNG")


SEEDS = {
    "model": model_seeds,
    "npy": lambda: [saved(np.save, array) for array in ARRAYS],
    "npz": lambda: [saved(save, a=ARRAYS[0], b=ARRAYS[2]) for save in [np.savez, np.savez_compressed]],
    "json": json_seeds,
    "sound": sound_seeds,
    "form": form_seeds,
    "http": http_seeds,
    "grpc": grpc_seeds,
    "config": lambda: [config.encode() for config in CONFIGS],
    "table": table_seeds,
    "photo": photo_seeds,
    "tokenizer": tokenizer_seeds,
    "template": lambda: [source.encode() for source in toy_chats.FAMILIES.values()],
    "schema": lambda: [json.dumps(schema).encode() for schema in toy_chats.SCHEMAS],
}
OWN_PROGRAMS = {"tokenizer": "fuzz_tokenizer", "template": "fuzz_chat", "schema": "fuzz_chat"}
OWN_PROGRAMS |= {"table": "fuzz_files", "photo": "fuzz_files"}


def prepare(reader, folder):
    """Makes a working folder, and returns the folder of inputs in it."""
    inputs = folder / "corpus"
    inputs.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(
        [*SEEDS[reader](), *(path.read_bytes() for path in sorted(KEPT.glob(f"{reader}/*")))]
    ):
        (inputs / f"seed{number}").write_bytes(seed)
    models = toy_models.Repository(folder / "models")
    models.add("double", toy_models.times(2)).add("total", toy_models.TOTAL).add("text", toy_models.echo("string"))
    models.add("configured", toy_models.ROWS, config="")
    toy_folders.all_tasks(models.path)
    return inputs


def run(program, reader, folder, *arguments, **options):
    program = program.with_name(OWN_PROGRAMS.get(reader, program.name))
    return subprocess.run([program, *arguments], cwd=folder, env=os.environ | {"READER": reader}, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int)
    parser.add_argument("readers", nargs="*", default=list(SEEDS))
    arguments, build = parser.parse_args(), ROOT / "build-sanitize"
    status = 0
    for reader in arguments.readers:
        folder = build / "fuzzing" / reader
        limits = [
            f"-max_total_time={arguments.seconds}",
            f"-max_len={32768 if reader == 'tokenizer' else 8192}",
            "-timeout=60",
            "-print_final_stats=1",
        ]
        status |= run(build / "bin/fuzz", reader, folder, prepare(reader, folder), *limits).returncode != 0
    return status


if __name__ == "__main__":
    sys.exit(main())
