"""OrtValue and IOBinding, beside ONNX Runtime's."""

import numpy as np
import onnxruntime
import pytest

import cameo
from python_tools import model

PAIR = model("g (float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Neg(x) z = Add(x, x) }")


def row():
    return np.float32([[1, -2]])


def values(module, session):
    x = row()
    value = module.OrtValue.ortvalue_from_numpy(x)
    yield value.data_ptr() == x.ctypes.data, value.device_name(), value.is_tensor(), value.has_value()
    value.update_inplace(np.float32([3, 4]))
    yield x, session.run(None, {"x": value})
    z, y = session.run_with_ort_values(["z", "y"], {"x": value})
    yield z.numpy(), np.array(y, np.float64), z.shape(), z.tensor_size_in_bytes()
    yield module.OrtValue.ortvalue_from_numpy(np.float32([[1, 2], [3, 4]]).T).numpy()
    for element_type in [np.bool_, np.float16, np.longlong, "uint8", 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13]:
        made = module.OrtValue.ortvalue_from_shape_and_type([2, 0, 3], element_type)
        yield made.data_type(), made.element_type(), made.shape()


def outputs_that_the_run_allocates(module, session):
    binding, x = session.io_binding(), row()
    binding.bind_cpu_input("x", x)
    for name in ["z", "y", "z"]:
        binding.bind_output(name)
    session.run_with_iobinding(binding)
    copies, shared = binding.copy_outputs_to_cpu(), binding.get_outputs()
    x += 10
    binding.synchronize_inputs()
    session.run_with_iobinding(binding, module.RunOptions())
    yield copies, [value.numpy() for value in shared]
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", shared[0])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    yield binding.copy_outputs_to_cpu(), [value.numpy() for value in shared]


def outputs_that_the_caller_allocates(module, session):
    for rows in [3, 0]:
        binding, x, y = module.IOBinding(session), row().repeat(rows, 0), np.zeros(8, np.float32)
        z = module.OrtValue.ortvalue_from_shape_and_type([rows, 2], np.float32)
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("y", "cpu", 0, 1, x.shape, y[1:].ctypes.data)
        binding.bind_ortvalue_output("z", z)
        session.run_with_iobinding(binding)
        yield y, z.numpy(), binding.copy_outputs_to_cpu()


@pytest.mark.parametrize("script", [values, outputs_that_the_run_allocates, outputs_that_the_caller_allocates])
def test_a_script_sees_the_same(script):
    ours, theirs = ([*map(repr, script(module, module.InferenceSession(PAIR)))] for module in [cameo, onnxruntime])
    assert ours == theirs


def test_an_allocated_output_follows_the_shape_of_each_run():
    session = cameo.InferenceSession(PAIR)
    binding = session.io_binding()
    binding.bind_output("y")
    for rows in [1, 3]:
        binding.bind_cpu_input("x", row().repeat(rows, 0))
        session.run_with_iobinding(binding)
        assert binding.copy_outputs_to_cpu()[0].tolist() == [[-1, 2]] * rows


@pytest.mark.parametrize("target", [np.zeros((2, 2), np.float32), np.zeros((1, 2)), np.zeros(2, np.float32)])
def test_nothing_is_written_if_an_output_does_not_fit(target):
    session, y = cameo.InferenceSession(PAIR), np.zeros((1, 2), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", row())
    for name, array in [("y", y), ("z", target)]:
        binding.bind_ortvalue_output(name, cameo.OrtValue.ortvalue_from_numpy(array))
    with pytest.raises(cameo.InvalidArgument, match=r"output 'z' is float32\[1, 2\], but it is bound to"):
        session.run_with_iobinding(binding)
    assert not y.any()
    assert not target.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, b: b.bind_output("y", "cuda"), "not on 'cuda'"),
        (lambda s, b: b.bind_input("x", "cuda", 0, np.float32, [1, 2], 64), "not on 'cuda'"),
        (lambda s, b: cameo.OrtValue.ortvalue_from_numpy(row(), "cuda", 0), "not on 'cuda'"),
        (lambda s, b: b.bind_input("x", "cpu", 0, np.float32, [1, 2], 0), "null"),
        (lambda s, b: b.bind_input("x", "cpu", 0, object, [1, 2], 64), "cannot bind a buffer of type"),
        (lambda s, b: b.bind_output("y", buffer_ptr=64), "needs element_type and shape"),
        (lambda s, b: s.run_with_iobinding(b), "no output is bound"),
        (lambda s, b: cameo.InferenceSession(PAIR).run_with_iobinding(b), "another session"),
        (lambda s, b: [b.bind_output("y"), b.copy_outputs_to_cpu()], "no outputs yet"),
        (lambda s, b: cameo.OrtValue.ortvalue_from_numpy(row()).update_inplace(np.zeros((1, 2))), "cannot copy"),
    ],
)
def test_misuse_is_an_error(call, message):
    session = cameo.InferenceSession(PAIR)
    with pytest.raises(cameo.Fail, match=message):
        call(session, session.io_binding())
