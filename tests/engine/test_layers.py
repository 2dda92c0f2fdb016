"""Each layer is compiled with an include path that hides the layers above it."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# The layers from the lowest up, each with some of its own headers.
LAYERS = {
    "ops/": ["ops/op.h"],
    "engine/graph/": ["engine/graph/graph.h"],
    "engine/compiler/": ["engine/compiler/compile.h", "cameo/model_options.h"],
    "engine/executors/cpu/": ["engine/executors/built_in.h", "cameo/plugin.h"],
    "engine/runtime/": ["engine/runtime/ports.h", "cameo/model.h"],
    "server/": ["server/service.h"],
    "clients/cli/": ["clients/formats/npy.h"],
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_cannot_include_one_above_it(layer):
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    command = shlex.split(next(c["command"] for c in commands if c["file"].startswith(f"{ROOT}/{layer}")))
    headers = [header for own in LAYERS.values() for header in own]
    probe = "".join(f'#if __has_include("{header}")\n"{header}"\n#endif\n' for header in headers)
    paths = [flag for flag in command if flag.startswith("-I")]
    preprocessed = subprocess.check_output(
        [command[0], *paths, "-E", "-P", "-x", "c++", "-"], input=probe, text=True, cwd=ROOT / "build"
    )
    visible = set(shlex.split(preprocessed))
    above = {header for name in list(LAYERS)[list(LAYERS).index(layer) + 1 :] for header in LAYERS[name]}
    assert visible >= set(LAYERS[layer])
    assert not visible & above
