"""Exports real language models, and records their greedy replies. slow_generation.py reads both.

    python tests/tasks/generation_oracles.py [NAME...]      in the benchmarks' environment

Each model becomes a folder, with answers.json added. Graphs and answers that are already there are kept. The replies
are those of transformers or, for a model in 4 bits, those of ONNX Runtime on the same file.
"""

import json
import shutil
import subprocess
import sys
import tempfile

import numpy as np

from oracles import CACHE, FILLER, STORY

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = {
    "smollm2": SMOLLM2,
    "smollm2_genai": SMOLLM2,
    "smollm2_int4": SMOLLM2,
    "smollm2_genai_int4": SMOLLM2,
    "distilgpt2": "distilbert/distilgpt2",
    "t5_small": "google-t5/t5-small",
}
TOKENS = 32
PROMPTS = ["translate English to German: A cameo is a small carving.", "summarize: " + FILLER * 6 + STORY]
CHATS = [
    [{"role": "user", "content": "What is a cameo?"}],
    [{"role": "system", "content": STORY}, {"role": "user", "content": "Write three emoji for Søren's café."}],
]


def export(name, folder):
    # Engines round activations in their own ways, so the 4-bit models lack the accuracy level that allows it.
    if "genai" in name:
        with tempfile.TemporaryDirectory() as scratch:
            precision = "int4" if name.endswith("int4") else "fp32"
            flags = ["-m", MODELS[name], "-o", folder, "-p", precision, "-e", "cpu", "-c", scratch]
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            subprocess.run([*builder, *flags, "--extra_options", "hf_token=false", "int4_accuracy_level=0"], check=True)
        return
    if name.endswith("int4"):
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        floats = obtain(name.removesuffix("_int4"))
        shutil.copytree(floats, folder, ignore=shutil.ignore_patterns("*.onnx*", "answers.json"))
        quantizer = MatMulNBitsQuantizer(str(floats / "model.onnx"), block_size=32, is_symmetric=True)
        quantizer.process()
        quantizer.model.save_model_to_file(str(folder / "model.onnx"))
        return
    from optimum.exporters.onnx import main_export

    task = "text2text-generation" if name.startswith("t5") else "text-generation"
    main_export(MODELS[name], folder, task=f"{task}-with-past", do_validation=False)


def by_transformers(name):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    has_encoder = name.startswith("t5")
    network = (AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM).from_pretrained(MODELS[name]).float()

    def generate(ids):
        made = network.generate(torch.tensor([ids]), max_new_tokens=TOKENS, do_sample=False)[0]
        return made[1 if has_encoder else len(ids) :]

    return generate


def by_onnxruntime(name, end):
    import onnxruntime

    session = onnxruntime.InferenceSession(CACHE / name / "model.onnx")
    inputs, outputs = {port.name: port.shape for port in session.get_inputs()}, [o.name for o in session.get_outputs()]

    def generate(ids):
        feeds = {key: np.zeros((1, shape[1], 0, 64), np.float32) for key, shape in inputs.items() if "past" in key}
        text, cached = list(ids), 0
        while len(text) < len(ids) + TOKENS and text[len(ids) :][-1:] != [end]:
            rows = {
                "input_ids": text[cached:],
                "attention_mask": [1] * len(text),
                "position_ids": range(cached, len(text)),
            }
            feeds |= {key: np.array([row]) for key, row in rows.items() if key in inputs}
            logits, *caches = session.run(None, feeds)
            feeds |= {key.replace("present", "past_key_values"): x for key, x in zip(outputs[1:], caches, strict=True)}
            text, cached = [*text, int(logits[0, -1].argmax())], len(text)
        return text[len(ids) :]

    return generate


def record(name):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODELS[name])
    generate = by_onnxruntime(name, tokenizer.eos_token_id) if name.endswith("int4") else by_transformers(name)

    def reply(ids):
        made = generate(ids)
        text = tokenizer.decode(made, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return {"text": text, "prompt_tokens": len(ids), "completion_tokens": len(made)}

    chats = CHATS if tokenizer.chat_template else []
    return {
        "prompts": [reply(tokenizer(prompt).input_ids) for prompt in PROMPTS],
        "chats": [reply(tokenizer.apply_chat_template(chat, add_generation_prompt=True)) for chat in chats],
    }


def obtain(name):
    folder = CACHE / name
    if not any(folder.glob("*.onnx")):
        export(name, folder)
    return folder


def main():
    for name in sys.argv[1:] or MODELS:
        folder = obtain(name)
        if not (folder / "answers.json").exists():
            (folder / "answers.json").write_text(json.dumps(record(name)))


if __name__ == "__main__":
    main()
