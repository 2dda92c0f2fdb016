"""The kinds of fault that importers and optimizers are prone to, each with its right value."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

f32, i32, i64 = np.float32, np.int32, np.int64


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, f32)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


class TestEmptyTensors:
    def test_products_and_sums(self, check):
        graph = "p = MatMul(x, w) y = Add(p, b)"
        check(graph, np.zeros((0, 4), f32), x=normal(0, 3), w=normal(3, 4), b=normal(4))
        check(graph, np.tile(normal(4), (2, 1)), x=normal(2, 0), w=normal(0, 4), b=normal(4))

    @pytest.mark.parametrize(
        ("kind", "identity"),
        [("Sum", 0), ("Prod", 1), ("Max", -np.inf), ("Min", np.inf), ("L1", 0), ("L2", 0), ("LogSumExp", -np.inf)],
    )
    def test_reducing_nothing_gives_the_identity(self, check, kind, identity):
        check(f"y = Reduce{kind}<keepdims=0>(x, axes)", np.full(2, identity, f32), x=normal(2, 0), axes=[1])

    def test_each_reshape_reads_zero_in_its_own_way(self, check):
        graph = "a = Reshape(x, s) y = Reshape<allowzero=1>(a, t) y1 = Reshape(y, t)"
        check(graph, normal(5, 0), normal(5, 0), x=normal(0, 3, 4), s=[0, 12], t=[5, 0])

    @pytest.mark.parametrize(
        ("nodes", "shape"),
        [
            ("y = Softmax(x)", (0, 2, 4, 4)),
            ("y = MaxPool<kernel_shape=[2, 2]>(x)", (0, 2, 3, 3)),
            ("y = Conv(x, w)", (0, 2, 4, 4)),
            ("y = ConvTranspose<strides=[2, 2]>(x, w)", (0, 2, 7, 7)),
            ('s = Constant<value_floats=[1.0, 1.0, 2.0, 2.0]>() y = Resize<mode="linear">(x, , s)', (0, 2, 8, 8)),
            ("a = Constant<value_int=0>() y = CumSum<exclusive=1, reverse=1>(x, a)", (0, 2, 4, 4)),
            ("y = DepthToSpace<blocksize=1>(x)", (0, 2, 4, 4)),
            ("y = Unique<axis=0>(x)", (0, 2, 4, 4)),
            ('y = Einsum<equation="nchw->nc">(x)', (0, 2)),
        ],
    )
    def test_an_empty_batch(self, check, nodes, shape):
        check(nodes, np.zeros(shape, f32), x=normal(0, 2, 4, 4), w=normal(2, 2, 1, 1))


class TestOpsets:
    @pytest.mark.parametrize("opset", [1, 12, 13])
    def test_softmax_flattens_before_13(self, check, opset):
        x = normal(2, 3, 4)
        seen = x.reshape(2, 12) if opset < 13 else x
        y, largest = softmax(seen, 1).reshape(x.shape), (seen == seen.max(1, keepdims=True)).reshape(x.shape)
        graph = "y = Softmax<axis=1>(x) y1 = LogSoftmax<axis=1>(x) y2 = Hardmax<axis=1>(x)"
        check(graph, y, np.log(y), largest.astype(f32), opset=opset, x=x)

    @pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
    def test_old_resizing_counts_from_the_corner(self, check, op, opset):
        graph = f'y = {op}<mode="linear">(x, s) y1 = {op}(x, s)'
        check(graph, f32([[0, 2, 4, 4]]), f32([[0, 0, 4, 4]]), opset=opset, x=f32([[0, 4]]), s=f32([1, 2]))

    def test_forms_of_opset_1(self, check):
        x, b = normal(2, 3, 4), normal(3)
        check("y = Add<broadcast=1, axis=1, consumed_inputs=[0]>(x, b)", x + b[:, None], opset=1, x=x, b=b)
        check('y = Cast<to="INT32">(x)', x.astype(i32), opset=1, x=x)
        check("y = Reshape<shape=[0, -1]>(x)", x.reshape(2, 12), opset=1, x=x)
        check("y = Concat(x, x)", np.concatenate([x, x], 1), opset=1, x=x)
        check("y = Tile(x, n, a)", np.tile(x, (1, 2, 1)), opset=1, x=x, n=f32(2), a=f32(1))
        check("y = Pad<paddings=[1, 2], value=7.0>(b)", np.pad(b, (1, 2), constant_values=7), opset=1, b=b)
        check("y = Clip<min=0.0>(x)", np.maximum(x, 0), opset=1, x=x)
        check("y, y1 = TopK<k=1>(b)", b.max(keepdims=True), b.argmax(keepdims=True), opset=1, b=b)

    def test_one_hot_wraps_from_11(self, check):
        operands = {"x": [-1], "depth": 2, "values": [0, 1]}
        check("y = OneHot(x, depth, values)", [[0, 0]], opset=9, **operands)
        check("y = OneHot(x, depth, values)", [[0, 1]], opset=11, **operands)

    def test_group_norm_scales_groups_at_18(self, check):
        x, operands = f32([[[1], [3], [2], [6]]]), {"s": f32([1, 2]), "b": f32([0, 10])}
        check("y = GroupNormalization<num_groups=2>(x, s, b)", f32([[[-1], [1], [8], [12]]]), opset=18, x=x, **operands)


class TestWindowsAndSampling:
    def test_ceil_mode_drops_a_window_that_starts_in_the_padding(self, check):
        graph = "y = MaxPool<kernel_shape=[2], strides=[2], pads=[0, 1], ceil_mode=1>(x)"
        check(graph, f32([[[2, 4]]]), x=f32([[[1, 2, 3, 4]]]))

    def test_the_overhang_is_not_counted(self, check):
        graph = "y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1>(x)"
        check(graph, f32([[[1.5, 3]]]), x=f32([[[1, 2, 3]]]))

    @pytest.mark.parametrize(("mode", "middle"), [("round_prefer_floor", 9), ("round_prefer_ceil", 10)])
    def test_nearest_sees_an_exact_tie(self, check, mode, middle):
        graph = f'r = Resize<nearest_mode="{mode}">(x, , , size) y = Gather(r, at)'
        for size in (3, 7, 41, 49):
            check(graph, f32(middle), x=np.arange(20, dtype=f32), size=[size], at=size // 2)

    def test_linear_uses_the_given_scale(self, check):
        check('y = Resize<mode="linear">(x, , s)', f32([1 / 3, 2]), x=np.arange(4, dtype=f32), s=f32([0.6]))

    def test_slices_follow_python(self, check):
        x, far = np.arange(5), [-(2**63), -(2**31), 2**31 - 1, 2**63 - 1]
        for step in (1, 2, -1, -2, far[0], far[-1]):
            # For a backward slice that starts before the first entry, ONNX starts at that entry, while Python takes
            # nothing.
            bounds = [(a, b) for a in (-5, -1, 0, 2, 5, *far[2:]) for b in (-6, -2, 0, 3, *far)]
            graph = " ".join(
                f"a{k} = Constant<value_ints=[{a}]>() b{k} = Constant<value_ints=[{b}]>() "
                f"y{k} = Slice(x, a{k}, b{k}, , step)"
                for k, (a, b) in enumerate(bounds)
            )
            check(graph, *[x[a:b:step] for a, b in bounds], x=x, step=[step])


class TestArithmetic:
    @pytest.mark.parametrize("op", ["Div", "Mod", "Mod<fmod=1>"])
    @pytest.mark.parametrize("dtype", [i32, i64])
    def test_integer_division(self, check, refuse, op, dtype):
        refuse(f"[ratio] y = {op}(x, d)", "'ratio'", x=dtype([1, 2]), d=dtype([1, 0]))
        lowest = np.iinfo(dtype).min
        check(f"y = {op}(x, d)", dtype([lowest if op == "Div" else 0]), x=dtype([lowest]), d=dtype([-1]))

    def test_nan_survives_at_every_position(self, check):
        x = np.where(np.eye(70), np.nan, 1).astype(f32)
        graph = """y = Relu(x) y1 = Max(x, z) y2 = Min(z, x) y3 = Clip(x, z, z) y4 = HardSigmoid<alpha=1.0, beta=0.0>(x)
                   y5 = ReduceMax<axes=[1]>(x) y6 = ReduceMin<axes=[0]>(x) y7 = ArgMin<keepdims=0>(x)
                   a = Constant<value_ints=[1, 70, 70]>() p = Reshape(x, a) y8 = MaxPool<kernel_shape=[70]>(p)"""
        nans = np.full((70, 1), np.nan, f32)
        check(graph, x, x, x, x, x, nans, nans.T, np.arange(70), nans[None], opset=13, x=x, z=f32(1))

    def test_norms_of_values_far_from_zero(self, check):
        x, one, zero = f32([[[9999, 10001] * 32]]), np.ones(64, f32), np.zeros(64, f32)
        y = np.sign(x - 10000)
        check("y = LayerNormalization(x, s, b)", y, x=x, s=one, b=zero)
        check("y = InstanceNormalization(x, s, b)", y, x=x, s=one[:1], b=zero[:1])
        check("y = GroupNormalization<num_groups=1>(x, s, b)", y, x=x, s=one[:1], b=zero[:1])

    def test_a_row_with_every_key_masked(self, check):
        q, mask = np.ones((1, 1, 2, 4), f32), f32([[0, 0], [-np.inf, -np.inf]])
        rows = np.ones((1, 1, 1, 4), f32)
        check("y = Attention(q, q, q, m)", np.concatenate([rows, rows * 0], 2), opset=23, q=q, m=mask)
        spelled = "k = Transpose<perm=[0, 1, 3, 2]>(q) s = MatMul(q, k) t = Add(s, m) p = Softmax(t) y = MatMul(p, q)"
        check(spelled, np.concatenate([rows, rows * np.nan], 2), q=q, m=mask)

    @pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
    def test_an_index_out_of_range(self, refuse, op):
        updates = ", u" if "Scatter" in op else ""
        index = [[0, 3]] if op.endswith("ND") else [[3]]
        shape = (1,) if op.endswith("ND") else (1, 1)
        refuse(f"y = {op}(x, i{updates})", "index 3 is out of range", x=normal(3, 3), i=index, u=normal(*shape))


class TestCasts:
    SMALL = ("float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")

    @pytest.mark.parametrize("name", SMALL)
    def test_every_value_and_every_tie(self, check, name):
        dtype = np.dtype(getattr(ml_dtypes, name, name))
        codes = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
        with np.errstate(all="ignore"):
            values = codes.astype(f32)
            ties = values[:-1] / 2 + values[1:] / 2
            x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), values * 2])
            rounded, doubles = x.astype(dtype).astype(f32), x.astype(np.float64)
        # The values are compared as bits, so that no tolerance applies.
        bits = "n = IsNaN(b) z = Constant<value_float=0.0>() c = Where(n, z, b) y = BitCast<to=6>(c)"
        kind = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        check(f"b = Cast<to=1>(x) {bits}", np.where(np.isnan(values), 0, values).view(i32), opset=26, x=codes)
        expected = np.where(np.isnan(rounded), 0, rounded).view(i32)
        for source in (x, doubles):
            check(f"a = Cast<to={kind}, saturate=0>(x) b = Cast<to=1>(a) {bits}", expected, opset=26, x=source)

    def test_a_cast_there_and_back_is_kept(self, check):
        check("a = Cast<to=6>(x) y = Cast<to=1>(a)", f32([1, -2]), x=f32([1.9, -2.9]))
        check("a = Cast<to=10>(x) y = Cast<to=1>(a)", f32([np.inf, 1]), x=f32([1e6, 1]))

    def test_strings(self, check, refuse):
        def texts(*items):
            return np.array(items, object)

        check("y = Cast<to=8>(x)", texts("0.1", "NaN", "-INF"), x=f32([0.1, np.nan, -np.inf]))
        check("y = Cast<to=1>(x)", f32([1e-5, np.inf, np.nan]), x=texts("1E-5", "+inf", "NaN"))
        check("y = Cast<to=7>(x)", [2**63 - 1, 100], x=texts(str(2**63 - 1), "100.5"))
        refuse("y = Cast<to=1>(x)", "cannot read 'one'", x=texts("one"))

    FORMATS = "q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs tq2_0 mxfp4 q1_0 q2_0"

    @pytest.mark.parametrize("name", FORMATS.split())
    def test_gguf_blocks(self, check, name):
        from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

        elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[f"gguf:{name}"]]
        x = np.random.default_rng(0).integers(0, 256, 20 * size, np.uint8)
        node = onnx.helper.make_node("DequantizePacked", ["x"], ["y"], format=f"gguf:{name}", shape=[20, elements])
        with np.errstate(all="ignore"):
            (y,) = ReferenceEvaluator(node).run(None, {"x": x})
        check(f'y = DequantizePacked<format="gguf:{name}", shape=[20, {elements}]>(x)', y, opset=29, x=x)


class TestRewrites:
    def test_an_intermediate_output_is_kept(self, check):
        check("y = Conv(x, w) y1 = Relu(y)", x=normal(1, 4, 5, 5), w=normal(8, 4, 3, 3))
        check("y = MatMul(x, w) y1 = Add(y, b) y2 = Tanh(y1)", x=normal(3, 4), w=normal(4, 8), b=normal(8))

    def test_batch_norm_after_an_activation(self, check):
        graph = "c = Conv(x, w) r = Relu(c) y = BatchNormalization(r, s, s, s, v)"
        check(graph, x=normal(1, 4, 5, 5), w=normal(8, 4, 3, 3), s=normal(8), v=abs(normal(8)))

    @pytest.mark.parametrize(("mean", "power"), [("[-1], keepdims=0", 2.0), ("[0]", 2.0), ("[-1]", 4.0), ("[-1]", 2.0)])
    def test_what_only_looks_like_layer_norm(self, check, mean, power):
        graph = f"""m = ReduceMean<axes={mean}>(x) d = Sub(x, m) p = Constant<value_float={power}>() q = Pow(d, p)
                    v = ReduceMean<axes={mean}>(q) e = Add(v, eps) r = Sqrt(e) n = Div(d, r)
                    t = Mul(n, s) y = Add(t, s)"""
        check(graph, opset=13, x=normal(8, 8), eps=f32(1e-5), s=normal(8))


class TestControlFlow:
    COUNT = """<body = b (int64 i, bool go, float[2] x) => (bool more, float[2] next, float[2] seen) {
                   next = Add(x, step) seen = Identity(x) more = Less(i, last) }>"""

    @pytest.mark.parametrize("limit", ["limit", '""'])
    def test_a_loop_stops_by_its_condition(self, check, limit):
        # The body's x hides the outer one.
        operands = {"x": f32([0, 10]), "step": f32(1), "last": 1, "limit": 2**63 - 1, "start": True}
        check(f"y, y1 = Loop{self.COUNT}({limit}, start, x)", f32([2, 12]), f32([[0, 10], [1, 11]]), **operands)

    def test_a_loop_of_no_trips(self, check):
        operands = {"x": f32([0, 10]), "step": f32(1), "last": 1, "limit": 0, "start": True}
        check(f"y, y1 = Loop{self.COUNT}(limit, start, x)", f32([0, 10]), np.zeros((0, 2), f32), **operands)

    def test_a_carried_value_grows(self, check):
        body = (
            "b (int64 i, bool go, float[] a) => (bool more, float[] c) { c = Concat<axis=0>(a, x) more = Identity(go) }"
        )
        check(f'y = Loop<body = {body}>(n, "", x)', np.tile(f32([1, 2]), 4), x=f32([1, 2]), n=3)

    @pytest.mark.parametrize("flat", [True, False])
    def test_branches_differ_in_rank(self, check, flat):
        graph = """r = If<then_branch = t () => (float[] a) { a = Squeeze(x) },
                          else_branch = e () => (float[] a) { a = Identity(x) }>(flat)
                   y = Shape(r) y1 = Softmax<axis=0>(r)"""
        x = normal(1, 3)
        seen = x[0] if flat else x
        check(graph, seen.shape, softmax(seen, 0), flat=flat, x=x)

    def test_a_branch_that_is_not_taken_need_not_fit(self, check):
        graph = """y = If<then_branch = t () => (float[] a) { a = MatMul(x, x) },
                          else_branch = e () => (float[] a) { a = Neg(x) }>(square)"""
        check(graph, -normal(2, 3), square=False, x=normal(2, 3))

    def test_values_reach_through_nested_graphs(self, check):
        graph = """y = Loop<body = b (int64 i, bool go, float[] sum) => (bool more, float[] next) {
                       more = Identity(go) odd = Mod(i, two) is_odd = Cast<to=9>(odd)
                       next = If<then_branch = t () => (float[] a) { a = Add(sum, x) },
                                 else_branch = e () => (float[] a) { a = ReduceSum(sum, axes) }>(is_odd) }>(n, "", x)"""
        check(graph, f32([10, 11]), x=f32([1, 2]), two=2, n=4, axes=[0])

    def test_scan_axes_and_directions(self, check):
        graph = """y, y1 = Scan<num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1],
            scan_output_axes=[1], scan_output_directions=[1],
            body = b (float[] s, float[] e) => (float[] t, float[] u) { t = Add(s, e) u = Neg(t) }>(z, x)"""
        check(graph, x=normal(2, 5), z=normal(2))

    def test_a_sequence_is_built_in_a_loop(self, check):
        graph = """empty = SequenceEmpty()
                   all = Loop<body = b (int64 i, bool go, seq(float[]) s) => (bool more, seq(float[]) t) {
                       more = Identity(go) row = Gather(x, i) t = SequenceInsert(s, row, zero) }>(n, "", empty)
                   y = ConcatFromSequence<axis=-1, new_axis=1>(all)
                   y1 = SequenceLength(all) y2 = SequenceAt(all, zero)"""
        x = normal(3, 4)
        check(graph, x[::-1].T, 3, x[2], x=x, n=3, zero=0)


class TestFunctions:
    LEAKY = """<domain: "local", opset_import: ["": 21, "local": 1]>
               Leaky <slope: float = 0.5> (a, top) => (b) { c = LeakyRelu<alpha: float = @slope>(a) b = Clip(c, , top) }
               <domain: "local", opset_import: ["": 21, "local": 1]>
               Twice <s> (a) => (b) { c = local.Leaky<slope: float = @s>(a) b = local.Leaky<slope: float = @s>(c) }"""

    def test_attributes_defaults_and_absent_inputs(self, check):
        graph = "y = local.Leaky(x) y1 = local.Leaky<slope=0.25>(x, top) y2 = local.Twice<s=2.0>(x) y3 = local.Twice(x)"
        outputs = f32([[-4, 8], [-2, 1], [-32, 8], [-2, 8]])
        check(graph, *outputs, functions=self.LEAKY, x=f32([-8, 8]), top=f32(1))

    def test_a_function_has_its_own_opset(self, check):
        old = '<domain: "local", opset_import: ["": 11]> Old (a) => (b) { b = Softmax(a) }'
        x = normal(2, 2, 2)
        check("y = local.Old(x)", softmax(x.reshape(2, 4), 1).reshape(x.shape), functions=old, x=x)

    def test_recursion_is_refused(self, refuse):
        again = '<domain: "local", opset_import: ["local": 1]> Again (a) => (b) { b = local.Again(a) }'
        refuse("y = local.Again(x)", "calls itself", functions=again, x=normal(1))

    def test_doubling_is_refused(self, refuse):
        header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
        functions = f"{header} F0 (a) => (b) {{ b = Neg(a) }}" + "".join(
            f"{header} F{k + 1} (a) => (b) {{ c = local.F{k}(a) b = local.F{k}(c) }}" for k in range(60)
        )
        refuse("y = local.F60(x)", "expand past the limit", functions=functions, x=normal(1))


class TestRandom:
    def test_a_seed_gives_numpys_numbers(self, check):
        graph = "y = RandomUniformLike<seed=7.0, low=1.0, high=3.0>(x) y1 = RandomNormalLike<seed=7.0, scale=2.0>(x)"
        uniform, gauss = np.random.RandomState(7).uniform(1, 3, 9), np.random.RandomState(7).normal(0, 2, 9)
        check(graph, uniform.astype(f32), gauss.astype(f32), x=normal(9))

    @pytest.mark.parametrize(
        "loop",
        [
            'all = Loop<body = b (int64 i, bool c) => (c, r) { r = DRAW }>(n, "")',
            'all = Loop<body = b (int64 i, bool c) => (c, r) { r = local.Draw() }>(n, "")',
            "all = Loop<body = b (int64 i, bool c) => (c, r) {"
            '  r = If<then_branch = t () => (p) { p = DRAW }, else_branch = e () => (q) { q = DRAW }>(c) }>(n, "")',
            "all = Loop<body = b (int64 i, bool c) => (c, rs) {"
            '  rs = Loop<body = d (int64 j, bool k) => (k, r) { r = DRAW }>(two, "") }>(two, "")',
            "all = Scan<num_scan_inputs = 1, body = b (v) => (r) { r = DRAW }>(x)",
            "s = SplitToSequence(x) m = SequenceMap<body = b (v) => (r) { r = DRAW }>(s)"
            "  all = ConcatFromSequence<axis = 0>(m)",
        ],
        ids=["loop", "function", "branch", "nested", "scan", "map"],
    )
    def test_each_trip_of_a_loop_draws_other_numbers(self, check, loop):
        draw = "RandomUniform<seed=7.0, shape=[1]>()"
        graph = f"""
            two = Constant<value_int = 2>() {loop.replace("DRAW", draw)}
            distinct = Unique<sorted = 0>(all) y = Size(distinct)
            first = Constant<value_int = 0>() y1 = Gather(distinct, first)"""
        functions = f'<domain: "local", opset_import: ["": 21]> Draw () => (r) {{ r = {draw} }}'
        check(graph, np.int64(4), f32(np.random.RandomState(7).uniform()), functions=functions, n=4, x=normal(4))

    def test_draws_without_a_seed_are_not_merged(self, check):
        graph = "a = RandomNormalLike(x) b = RandomNormalLike(x) same = Equal(a, b) y = ReduceMin<keepdims=0>(same)"
        check(graph, False, x=normal(8))

    def test_bernoulli_and_multinomial_follow_their_chances(self, check):
        chances = np.tile(f32([0, 0.25, 1]), (40000, 1))
        check(
            "b = Bernoulli<seed=1.0>(x) y = ReduceMean<axes=[0]>(b)", chances[:1], opset=15, tolerance=0.01, x=chances
        )
        graph = "m = Multinomial<seed=1.0, sample_size=40000>(x) f = Cast<to=1>(m) y = ReduceMean<axes=[1]>(f)"
        logits = f32([[0, -np.inf, np.log(3)], [-np.inf, 5, -np.inf]])
        check(graph, f32([[1.5], [1]]), opset=15, tolerance=0.02, x=logits)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Relu<slope=1.0>(x)", "unknown attribute 'slope'"),
        ('y = Pad<mode="mirror">(x, i)', "must be one of: constant, reflect, edge, wrap"),
        ("y = Softmax<axis=2>(x)", "the axis 2 is out of range for rank 2"),
        ("y = Transpose<perm=[0, 0]>(x)", "listed twice"),
        ("y = Add(x)", "input 1 is missing"),
        ("y, y1 = Relu(x)", "no output 1"),
        ("y = Concat<axis=0.5>(x, x)", "must be an integer"),
        ("y = Reshape(x, i)", "cannot reshape"),
        ("y = MaxPool<kernel_shape=[2]>(x)", "rank 3 or more"),
        ('y = Einsum<equation="ijk->i">(x)', "does not have rank 2"),
        ("s = SequenceConstruct(x) y = Relu(s)", "must be a tensor"),
        ("c = RandomUniform<shape=[1000000, 1000000]>() y = Neg(c)", "limit"),
    ],
)
def test_a_faulty_node_is_named(refuse, nodes, words):
    refuse(nodes, words, x=normal(2, 3), i=[4, 4])
