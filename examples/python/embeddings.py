"""Ranks sentences by their likeness to a query, with a served sentence encoder such as all-MiniLM-L6-v2.

pip install 'tritonclient[grpc]' tokenizers
python embeddings.py localhost:8001 minilm tokenizer.json "a pet" "The cat sleeps." "Prices rose."
"""

import sys

import numpy as np
import tritonclient.grpc as triton
from tokenizers import Tokenizer

address, model, tokenizer_file, query, *sentences = sys.argv[1:]

tokenizer = Tokenizer.from_file(tokenizer_file)
tokenizer.enable_padding()
encodings = tokenizer.encode_batch([query, *sentences])
ids = np.array([encoding.ids for encoding in encodings])
mask = np.array([encoding.attention_mask for encoding in encodings])

feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
inputs = [triton.InferInput(name, x.shape, "INT64").set_data_from_numpy(x) for name, x in feeds.items()]
tokens = triton.InferenceServerClient(address).infer(model, inputs).as_numpy("last_hidden_state")

vectors = (tokens * mask[..., np.newaxis]).sum(1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
for likeness, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences, strict=True), reverse=True):
    print(f"{likeness:.2f}  {sentence}")
