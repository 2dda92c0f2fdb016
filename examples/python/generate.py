"""Continues a text token by token, with a served decoder such as SmolLM2. The server keeps the key-value cache.

pip install 'tritonclient[grpc]' tokenizers
python generate.py localhost:8001 smollm2 tokenizer.json "A cameo is"
"""

import sys
import uuid

import numpy as np
import tritonclient.grpc as triton
from tokenizers import Tokenizer

STEPS = 24

address, model, tokenizer_file, prompt = sys.argv[1:]
tokenizer = Tokenizer.from_file(tokenizer_file)
client = triton.InferenceServerClient(address)
taken = {tensor.name for tensor in client.get_model_metadata(model).inputs}

tokens, seen, sequence = tokenizer.encode(prompt).ids, 0, str(uuid.uuid4())
for step in range(STEPS):
    feeds = {
        "input_ids": np.array([tokens[seen:]]),
        "position_ids": np.array([range(seen, len(tokens))]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
    }
    inputs = [triton.InferInput(k, x.shape, "INT64").set_data_from_numpy(x) for k, x in feeds.items() if k in taken]
    result = client.infer(model, inputs, sequence_id=sequence, sequence_start=step == 0, sequence_end=step == STEPS - 1)
    seen = len(tokens)
    tokens.append(int(result.as_numpy("logits")[0, -1].argmax()))
print(tokenizer.decode(tokens))
