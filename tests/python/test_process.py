"""Threads, signals, forks, the end of the process, and the other libraries in it."""

import fcntl
import hashlib
import os
import queue
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cameo
import python_tools as tools
import toy_generators
from python_tools import COUNTER, ENDLESS, ROOT, model, python

CROWD = os.cpu_count() + 6


@pytest.fixture
def counter(save_model):
    return save_model(COUNTER)


@pytest.fixture
def layers(tmp_path):
    (tmp_path / "layers.onnx").write_bytes(tools.layers())
    return tmp_path / "layers.onnx"


def test_threads_share_batches_and_each_gets_its_own_bits_or_its_own_error(layers):
    session = cameo.InferenceSession(layers)
    inputs = [np.random.default_rng(i).random((1 + i % 40, 512 - (i % 7 == 0)), np.float32) for i in range(30 * CROWD)]

    def outcome(x):
        try:
            return session.run(None, {"x": x})[0].tobytes()
        except cameo.InvalidArgument as error:
            return str(error)

    alone = [*map(outcome, inputs)]
    assert session._model.batched_requests() == 0
    with ThreadPoolExecutor(CROWD) as threads:
        for _ in range(100):
            assert [*threads.map(outcome, inputs)] == alone
            if session._model.batched_requests() > 0:
                return
    pytest.fail("no two calls shared a batch")


def test_endless_runs_hold_up_neither_python_nor_other_runs_and_can_be_terminated():
    session, options, replies = cameo.InferenceSession(model(COUNTER)), cameo.RunOptions(), queue.SimpleQueue()
    for number in range(CROWD):
        session.run_async(None, ENDLESS, lambda *reply: replies.put(reply), number, options)
    try:
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(session.run, None, {"trips": 3, "x": [0]}).result(timeout=60) == [3]
        assert replies.empty()
    finally:
        options.terminate = True
    stopped = sorted(replies.get(timeout=60) for _ in range(CROWD))
    assert stopped == [([], i, "the run was stopped, because its RunOptions.terminate is set") for i in range(CROWD)]
    options.terminate = False
    assert session.run(None, {"trips": 2, "x": [0]}, options) == [2]


def test_terminate_stops_a_run_on_the_main_thread():
    session, options = cameo.InferenceSession(model(COUNTER)), cameo.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(cameo.Fail, match="terminate"):
        session.run(None, ENDLESS, options)


def test_ctrl_c_stops_a_run_and_the_session_goes_on(counter):
    script = f"""
        import signal, sys, threading, cameo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = cameo.InferenceSession(sys.argv[1])
        session.run(None, {{"trips": 1, "x": [0]}})
        try:
            threading.Timer(0.2, print, ["running"], {{"flush": True}}).start()
            session.run(None, {ENDLESS})
        except KeyboardInterrupt:
            print(session.run(None, {{"trips": 3, "x": [0]}})[0])
    """
    with subprocess.Popen(tools.command(script, counter), env=tools.environment(), stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == b"[3.]\n"
        finally:
            process.kill()


def interrupted(call, *arguments):
    """Requires that Ctrl-C ends the call, and that a model can be loaded and run afterwards."""
    script = f"""
        import os, signal, sys, threading, cameo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        signal.alarm(30)  # This kills a process that does not stop, before libcurl would give up.
        try:
            {call}
        except KeyboardInterrupt:
            print(cameo.InferenceSession({model(COUNTER)}).run(None, {{"trips": 3, "x": [0]}})[0])
    """
    assert python(script, *arguments) == "[3.]"


def test_ctrl_c_stops_a_load(tmp_path):
    # The load folds these products, which would take many minutes.
    products = " ".join(f"a{i + 1} = MatMul(a{i}, a{i})" for i in range(20000))
    graph = f"g (float[512, 512] x) => (float[512, 512] y) {{ {products} y = Add(x, a20000) }}"
    (tmp_path / "slow.onnx").write_bytes(model(graph, a0=np.eye(512, dtype=np.float32)))
    interrupted("cameo.InferenceSession(sys.argv[1])", tmp_path / "slow.onnx")


def test_ctrl_c_stops_the_wait_for_a_silent_hub(hub, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        interrupted("cameo.load('hf://org/name')")


def test_ctrl_c_stops_the_wait_for_another_process_s_download(hub, tmp_path):
    (tmp_path / "empty").mkdir()
    hub.publish("org/name", tmp_path / "empty", **{"model.onnx": b"contents"})
    locks = tmp_path / "home/hub/.locks/models--org--name"
    locks.mkdir(parents=True)
    with open(locks / f"{hashlib.sha256(b'contents').hexdigest()}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        interrupted("cameo.load('hf://org/name')")


def test_a_signal_s_handler_may_run_the_model_and_may_stop_a_task(counter, tmp_path):
    script = f"""
        import signal, sys, cameo
        session, writer = cameo.InferenceSession(sys.argv[1]), cameo.load(sys.argv[2])
        def handle(*_):
            raise TimeoutError(session.run(None, {{"trips": 3, "x": [0]}})[0])
        signal.signal(signal.SIGALRM, handle)
        for work in [lambda: session.run(None, {ENDLESS}), lambda: writer.generate("Hi")]:
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            try:
                work()
            except TimeoutError as error:
                print(error)
    """
    size = toy_generators.TOKENIZER.get_vocab_size()
    graph = f"""g (int64[1, n] input_ids) => (float[1, n, {size}] logits) {{
        trips = Constant<value_int = {2**60}>() rows = Gather(table, input_ids)
        logits = Loop(trips, "", rows) <body = b (i, on, a) => (go, c) {{ go = Identity(on) c = Sin(a) }}>
    }}"""
    toy_generators.save(tmp_path / "writer", graph, {"table": np.zeros((size, size))})
    toy_generators.describe(tmp_path / "writer")
    assert python(script, counter, tmp_path / "writer").split() == ["[3.]", "[3.]"]


def test_children_of_a_fork_run_old_and_new_sessions_on_several_threads(layers):
    script = """
        import multiprocessing, os, queue, sys, numpy as np, cameo
        session, feed = cameo.InferenceSession(sys.argv[1]), {"x": np.ones((256, 512), np.float32)}
        (wanted,) = session.run(None, feed)

        def run_async():
            replies = queue.SimpleQueue()
            session.run_async(None, feed, lambda outputs, *_: replies.put(outputs), None)
            return replies.get()

        def check(generations):
            for outputs in [session.run(None, feed), cameo.InferenceSession(sys.argv[1]).run(None, feed), run_async()]:
                assert (outputs[0] == wanted).all()
            for _ in range(generations):
                session.run(None, feed)  # Its helpers are still awake at the fork.
                child = multiprocessing.get_context("fork").Process(target=check, args=[generations // 20])
                child.start()
                child.join()
                assert child.exitcode == 0
        check(20)
    """
    python(script, layers)


def test_a_fork_in_the_middle_of_a_run_gives_the_child_a_clear_error(counter):
    script = f"""
        import os, sys, threading, time, numpy, cameo
        session, options = cameo.InferenceSession(sys.argv[1]), cameo.RunOptions()
        session.run_async(None, {ENDLESS}, lambda *_: None, None, options)
        for _ in range(100):  # The run may not have begun yet.
            time.sleep(0.05)
            if (child := os.fork()) == 0:
                try:
                    session.run(None, {{"trips": 1, "x": [0]}})
                except cameo.Fail as error:
                    del session
                    print(error, flush=True)
                    os._exit(1)
                os._exit(0)
            if os.waitpid(child, 0)[1] != 0:
                break
        options.terminate = True
    """
    assert "forked while another thread was loading or running a model; fork before that" in python(script, counter)


def test_the_process_ends_while_daemon_threads_are_running_models(counter, layers):
    script = f"""
        import sys, threading, time, numpy as np, cameo
        def work(session, feed):
            for _ in range(10**6):
                session.run(None, feed)
        jobs = [(sys.argv[1], {ENDLESS}), (sys.argv[2], {{"x": np.ones((64, 512), np.float32)}})]
        for session, feed in [(cameo.InferenceSession(path), feed) for path, feed in jobs] * 4:
            threading.Thread(target=work, args=[session, feed], daemon=True).start()
        time.sleep(0.2)
    """
    python(script, counter, layers)


@pytest.mark.parametrize(
    "x",
    [
        "np.ones((1000, 1000), np.int32).T",
        "[np.ones(10**6, np.int64)]",
        "type('Slow', (), {'__array__': lambda *_, **__: time.sleep(0.01) or np.ones((1, 1), np.int32)})()",
    ],
    ids=["copied", "converted", "made by Python"],
)
def test_the_process_ends_while_daemon_threads_are_preparing_inputs(x, save_model):
    script = f"""
        import sys, threading, time, numpy as np, cameo
        session, x = cameo.InferenceSession(sys.argv[1]), {x}
        def work(session, x):
            for _ in range(10**6):
                session.run(None, {{"x": x}})
        for _ in range(4):
            threading.Thread(target=work, args=[session, x], daemon=True).start()
        time.sleep(0.1)

        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # The interpreter is ending, and the threads get time to find that out.
        sys.lingering = Lingering()
    """
    python(script, save_model("g (int32[n, m] x) => (int64[2] y) { y = Shape(x) }"))


def test_run_async_goes_on_after_the_main_thread_has_ended(counter):
    script = """
        import sys, threading, cameo
        session = cameo.InferenceSession(sys.argv[1])
        def again(outputs, left, message):
            if left:
                session.run_async(None, {"trips": 2, "x": outputs[0]}, again, left - 1)
            else:
                print(outputs[0])
        threading.Thread(target=lambda: [threading.main_thread().join(), again([[0]], 50, "")]).start()
    """
    assert python(script, counter) == "[100.]"


def test_callbacks_that_raise_are_reported_and_use_up_no_thread(monkeypatch):
    session, reports = cameo.InferenceSession(model(COUNTER)), queue.SimpleQueue()
    monkeypatch.setattr("sys.excepthook", lambda kind, *_: reports.put(kind))

    def callback(outputs, kind, message):
        raise kind

    for kind in [KeyError, SystemExit] * (CROWD + 32):
        session.run_async(None, {"trips": 1, "x": [0]}, callback, kind)
        assert reports.get(timeout=60) is kind


def test_the_import_loads_no_large_package_and_starts_no_thread():
    script = """
        import os, sys, cameo
        print({"numpy", "onnx", "ssl", "inspect"} & {*sys.modules}, len(os.listdir("/proc/self/task")))
    """
    assert python(script) == "set() 1"


def test_the_extension_shows_only_its_entry_point():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--just-symbols", cameo._core.__file__])
    assert symbols.split() == [b"PyInit__core"]


@pytest.mark.parametrize("order", ["cameo, onnx, onnxruntime, grpc", "grpc, onnxruntime, onnx, cameo"])
def test_it_lives_beside_other_builds_of_protobuf_and_grpc(order, layers):
    script = f"""
        import sys, numpy as np, {order}
        contents, feed = onnx.load(sys.argv[1]).SerializeToString(), {{"x": np.ones((4, 512), np.float32)}}
        grpc.server(None).stop(0)
        ours, theirs = (module.InferenceSession(contents).run(None, feed) for module in [cameo, onnxruntime])
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    """
    python(script, layers)


def test_the_package_finds_its_plug_ins_and_a_child_does_not_use_their_drivers(layers):
    script = """
        import os, sys, numpy as np, cameo
        feed = {"x": np.ones((4, 512), np.float32)}
        cpu, opencl = (cameo.InferenceSession(sys.argv[1], cameo.SessionOptions(device=d)) for d in ["cpu", "opencl"])
        np.testing.assert_allclose(opencl.run(None, feed), cpu.run(None, feed), atol=1e-4)
        if os.fork() == 0:
            try:
                opencl.run(None, feed)
            except cameo.Fail as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "forked after cameo had opened a device" in python(script, layers)


def test_a_device_counts_as_open_even_if_the_load_failed(layers):
    script = """
        import contextlib, os, sys, cameo
        with contextlib.suppress(cameo.Unsupported):
            cameo.InferenceSession(sys.argv[1], cameo.SessionOptions(device=sys.argv[2], precision="int8"))
        if os.fork() == 0:
            try:
                cameo.InferenceSession(sys.argv[1])
            except cameo.Fail as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "forked after cameo had opened a device" in python(script, layers, "opencl")
    assert python(script, layers, "opencl:99") == ""


def test_the_first_provider_whose_device_opens_is_used(layers):
    # OpenCL stands in for CUDA, which most machines lack.
    script = """
        import sys, warnings, numpy as np, cameo
        cameo._providers._PLUGINS["CUDAExecutionProvider"] = "opencl"
        warnings.showwarning = lambda message, *_: print(str(message).partition(":")[0])
        cuda, cpu, outputs = "CUDAExecutionProvider", "CPUExecutionProvider", []
        for providers in [[cpu, cuda], [(cuda, {"device_id": 99}), cpu], [cuda, cpu]]:
            session = cameo.InferenceSession(sys.argv[1], providers=providers)
            outputs += session.run(None, {"x": np.ones((4, 512), np.float32)})
            np.testing.assert_allclose(outputs[-1], outputs[0], atol=1e-4)
            print(*session.get_providers(), "opencl.so" in open("/proc/self/maps").read())
    """
    assert python(script, layers).splitlines() == [
        "CPUExecutionProvider False",
        "cameo cannot use 'CUDAExecutionProvider', and runs on the CPU",
        "CPUExecutionProvider True",
        "CUDAExecutionProvider CPUExecutionProvider True",
    ]


def test_the_command_ends_quietly_when_its_reader_has_gone():
    reader, writer = os.pipe()
    os.close(reader)
    starter = tools.command("from cameo.__main__ import main; main()", "--help")
    ours, plain = (
        subprocess.run(command, env=tools.environment(), stdout=writer).returncode
        for command in [starter, [ROOT / "build/bin/cameo", "--help"]]
    )
    os.close(writer)
    assert ours == plain


def test_the_package_starts_the_command():
    output = python("from cameo.__main__ import main; main()", "--version")
    assert output == subprocess.check_output([ROOT / "build/bin/cameo", "--version"], text=True).strip()
    assert cameo.__version__ in output
