"""The transformer operators that onnxruntime's optimiser and model builder write."""

import numpy as np
from builder import Family, ints, onnx_type
from onnx import helper

family = Family("microsoft")


def int32(values):
    return np.array(values, np.int32)


def key_mask(g, batch, queries, keys):
    """Each form in turn: none, ends, ends and starts, and flags for each key or each pair."""
    ends = g.sizes(batch, 1, keys)
    forms = [None, int32(ends), int32(ends + [g.randrange(end) for end in ends])]
    forms += [g.array(shape, "int32", 0, 1) for shape in ([batch, keys], [batch, queries, keys])]
    return forms[g.number % len(forms)]


def score_bias(g, batch, heads, queries, keys):
    return g.maybe(g.array([g.choice([1, batch]), g.choice([1, heads]), queries, keys]))


def masking(g, heads):
    attributes = {"unidirectional": g.maybe(1), "scale": g.maybe(0.2), "num_heads": heads}
    # The default would round the scores of a query that sees no key, as some forms allow.
    return attributes | {"mask_filter_value": None if g.number % 5 == 1 else -2.0}


def given(g, *arrays):
    return [None if array is None else g.input(array) for array in arrays]


@family.recipe(10)
def attention(g):
    batch, heads, tokens, size = 2, g.randint(1, 3), g.randint(1, 5), g.choice([3, 8, 8])
    earlier = g.choice([0, 3])
    sizes = [heads * size] * 2 + [heads * (size if earlier else g.choice([size, 5]))]
    past = g.array([2, batch, heads, earlier, size]) if earlier else None
    inputs = [g.new([batch, tokens, 6]), g.array([6, sum(sizes)]) / 3, g.array([sum(sizes)])]
    inputs += given(g, key_mask(g, batch, tokens, earlier + tokens), past)
    inputs += given(g, None if earlier else score_bias(g, batch, heads, tokens, tokens))
    attributes = masking(g, heads) | {"qkv_hidden_sizes": sizes if sizes[0] != sizes[2] else None}
    return g.op("com.microsoft.Attention", *inputs, outputs=2 if earlier else 1, **attributes)


@family.recipe(10)
def multi_head_attention(g):
    batch, heads, size = 2, g.randint(1, 3), g.choice([3, 8, 8])
    queries, keys = g.sizes(2, 1, 5)
    earlier, attributes = g.choice([0, 3]), masking(g, heads)
    keys = queries if attributes["unidirectional"] else keys
    cached = not earlier and g.chance(0.4)
    shape = [batch, heads, keys, size] if cached else [batch, keys, heads * size]
    inputs = [g.new([batch, queries, heads * size]), g.new(shape), g.new(shape)]
    inputs.append(g.maybe(g.array([3 * heads * size])))
    mask = key_mask(g, batch, queries, earlier + keys)
    inputs += given(g, None if g.number % 5 == 2 else mask)  # it has no form with starts
    inputs += given(g, score_bias(g, batch, heads, queries, earlier + keys))
    inputs += [g.new([batch, heads, earlier, size]) for _ in range(2 if earlier else 0)]
    if cached:
        return g.op("com.microsoft.MultiHeadAttention", *inputs, **attributes)
    *outputs, scores = g.op("com.microsoft.MultiHeadAttention", *inputs, outputs=4, **attributes)
    g.declared.append(helper.make_tensor_value_info(scores, onnx_type("float32"), None))
    return [*outputs, g.op("Identity", scores)] if g.chance() else outputs


def rotary_caches(g, pairs):
    angles = g.array([16, pairs])
    return [np.cos(angles), np.sin(angles)]


@family.recipe(18)
def group_query_attention(g):
    """A prompt, one token or several, with a cache that grows or has room to spare."""
    batch, tokens, earlier = [(2, 4, 0), (2, 1, 5), (1, 3, 4)][g.number % 3]
    groups, size, total = g.randint(1, 2), 16, earlier + tokens
    heads, room = groups * g.randint(1, 3), g.choice([earlier, 12])
    widths = g.choice([[heads, groups, groups], [heads + 2 * groups, 0, 0]])
    inputs = [g.new([batch, tokens, n * size]) if n else None for n in widths]
    inputs += [g.new([batch, groups, room, size]) for _ in range(2)]
    inputs += [g.input(int32([total - 1, total - 3][:batch])), g.either(int32(total))]
    attributes = {"num_heads": heads, "kv_num_heads": groups, "scale": g.maybe(0.1)}
    attributes |= {"softcap": g.choice([None, None, 2.0]), "smooth_softmax": g.choice([0, 0, 1])}
    # With a narrower window, a prompt's padding would have no defined result.
    attributes |= g.choice([{}, {"local_window_size": 2 if earlier else 4}, {"causal": 0}])
    if g.chance(0.7):
        attributes |= {"do_rotary": 1, "rotary_interleaved": g.maybe(1)}
        positions = g.array([batch, tokens], "int64", 0, 9) if g.chance(0.3) else None
        inputs += [*rotary_caches(g, 8), *given(g, positions)]
    inputs += [None] * (10 - len(inputs))
    inputs += given(g, score_bias(g, batch, heads, tokens, total))
    inputs.append(g.array([heads]) if g.chance(0.2) else None)
    attributes["qk_output"] = g.choice([None, 1, 2]) if batch == 1 else None
    outputs = 4 if attributes["qk_output"] else 3
    return g.op("com.microsoft.GroupQueryAttention", *inputs, outputs=outputs, **attributes)


@family.recipe(2)
def layers_that_share_keys(g):
    """The first layer has no past, and the second has only the first one's keys."""
    dtype = ["float32", "float16"][g.number]
    q, k, v = (g.new([1, 3, heads * 32], dtype, -1, 1) for heads in (2, 1, 1))
    none = g.new([1, 0, 32], dtype)
    rest = [g.input(int32([2])), int32(3), *(x.astype(dtype) for x in rotary_caches(g, 8))]
    attributes = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "outputs": 3}
    y, *caches = g.op("com.microsoft.GroupQueryAttention", q, k, v, None, None, *rest, **attributes)
    return g.op("com.microsoft.GroupQueryAttention", y, none, none, *caches, *rest, **attributes)


@family.recipe(1)
def multi_head_attention_in_a_shared_buffer(g):
    inputs = [*(g.new([2, 1, 16]) for _ in range(3)), None, None, None]
    inputs += [g.new([2, 2, 6, 8]), g.new([2, 2, 6, 8]), g.input(int32([3]))]
    return g.op("com.microsoft.MultiHeadAttention", *inputs, num_heads=2, outputs=3)


@family.recipe(6)
def rotary_embedding(g):
    batch, heads, tokens, size = 2, 3, g.randint(1, 4), 8
    x = g.new([batch, tokens, heads * size] if g.number % 3 else [batch, heads, tokens, size])
    positions = g.new(g.choice([[1], [batch, tokens]]), "int64", 0, 9)
    partial = {"rotary_embedding_dim": 4, "num_heads": heads} if g.number % 2 else {}
    inputs = [x, positions, *rotary_caches(g, 2 if partial else 4)]
    return g.op("com.microsoft.RotaryEmbedding", *inputs, interleaved=g.maybe(1), **partial)


@family.recipe(4)
def embed_layer_norm(g):
    shape, width, segments = [2, g.randint(1, 5)], g.choice([6, 16]), g.number % 2
    inputs = [g.new(shape, "int32", 0, 8), g.new(shape, "int32", 0, 1) if segments else None]
    inputs += [g.array([9, width]), g.array([7, width]), g.array([2, width]) if segments else None]
    inputs += [g.array([width]), g.array([width])]
    inputs.append(g.new(shape, "int32", 0, 1) if g.number else None)
    inputs.append(g.new([g.number - 1, shape[1]], "int32", 0, 6) if g.number > 1 else None)
    return g.op("com.microsoft.EmbedLayerNormalization", *inputs, outputs=3, epsilon=0.1)


@family.recipe(3)
def simplified_norms(g):
    g.since(7)
    shape, dtype = [2, 3, g.choice([7, 32])], g.choice(["float32", "float16"])
    x, gamma = g.new(shape, dtype), g.array(shape[2:], dtype)
    scale = g.array(shape[1:], dtype)
    outputs = g.op("SimplifiedLayerNormalization", x, scale, axis=1, epsilon=0.1, outputs=2)
    inputs = [x, g.new(shape, dtype), gamma, g.maybe(gamma / 2)]
    skipped = g.op(
        "com.microsoft.SkipSimplifiedLayerNormalization", *inputs, outputs=4, epsilon=0.1
    )
    return outputs + skipped


# ---- Forms that onnxruntime runs only on a GPU. Each is held to a twin that it runs on the CPU.


def expect(g, twin):
    """Expects what the nodes so far give, and drops them."""
    g.expected = g.case("twin", twin).data_sets[0][1]
    g.nodes, g.weights = [], []


@family.recipe(2)
def packed_heads(g):
    parts = [g.array([2, 4, 3, 8]) for _ in range(3)]
    bias, mask = g.array([72]), int32([2, 4])
    flat = [part.reshape(2, 4, 24) for part in parts]
    expect(g, g.op("com.microsoft.MultiHeadAttention", *flat, bias, mask, num_heads=3))
    inputs = [flat[0], np.stack(parts[1:], 3)] if g.number else [np.stack(parts, 3), None]
    mask = int32([*mask, 0, 4, 8, 0, 2, 6])  # with the offsets of the queries and of the keys
    inputs = given(g, *inputs, None, bias, mask)
    return g.op("com.microsoft.MultiHeadAttention", *inputs, num_heads=3)


@family.recipe(1)
def rotary_attention_in_a_shared_buffer(g):
    x, weights, bias = g.array([2, 3, 6]), g.array([6, 48]) / 3, g.array([48])
    past, mask = g.array([2, 2, 2, 9, 8]), g.array([2, 1, 9, 9], "int32", 0, 1)
    mask[..., 0] = 1
    q, k, v = np.split(x @ weights + bias, 3, axis=2)
    angles = np.outer(range(9), [1, 0.01]).astype(np.float32)
    rotation = [ints([4]), np.cos(angles), np.sin(angles)]
    partial = {"rotary_embedding_dim": 4, "num_heads": 2}
    q, k = (g.op("com.microsoft.RotaryEmbedding", y, *rotation, **partial) for y in (q, k))
    rest = [None, mask[:, 0, 4:7, :7], None, *past[..., :4, :]]
    y, *caches = g.op("com.microsoft.MultiHeadAttention", q, k, v, *rest, num_heads=2, outputs=3)
    caches = g.op("Concat", *(g.op("Unsqueeze", cache, ints([0])) for cache in caches), axis=0)
    expect(g, [y, g.op("Concat", caches, past[..., 7:, :], axis=3)])
    inputs = [g.input(x), weights, bias, *given(g, mask, past, None, int32([4]))]
    partial |= {"do_rotary": 1, "past_present_share_buffer": 1}
    return g.op("com.microsoft.Attention", *inputs, outputs=2, **partial)


@family.recipe(2)
def group_query_attention_with_norms(g):
    """The unused part of the cache holds NaN, and the second sequence's chunk is padded."""
    q, k, v = (g.array([2, 3, heads * 8]) for heads in (2, 1, 1))
    past, scales = g.array([2, 1, 8, 8]), [g.array([8]), g.array([8])]
    past[:, :, 2:] = np.nan
    epsilons = {"q_norm_epsilon": 0.5, "k_norm_epsilon": 0.9} if g.number else {}
    normal = []
    for x, scale, epsilon in zip((q, k), scales, epsilons.values() or [0.3, 0.3], strict=True):
        y = g.op("RMSNormalization", x.reshape(2, 3, -1, 8), scale, epsilon=epsilon)
        normal.append(g.op("Reshape", y, ints(x.shape)))
    rest = [v, past, past, int32([4, 3]), int32(8), *[None] * 7]

    def attend(*inputs, **attributes):
        attributes |= {"num_heads": 2, "kv_num_heads": 1, "outputs": 3}
        y, _, _ = g.op("com.microsoft.GroupQueryAttention", *inputs, int32([3, 2]), **attributes)
        return g.op("Slice", y, ints([0]), ints([2]), ints([1]))

    expect(g, attend(*normal, *rest, None, None))
    return attend(*given(g, q, k, *rest, *scales), qk_norm_epsilon=0.3, **epsilons)


@family.recipe(1)
def simplified_norm_in_its_own_domain(g):
    x, scale, attributes = g.new([2, 3, 5]), g.array([3, 5]), {"axis": 1, "epsilon": 0.1}
    expect(g, g.op("SimplifiedLayerNormalization", x, scale, **attributes))
    return g.op("com.microsoft.SimplifiedLayerNormalization", x, scale, **attributes)
