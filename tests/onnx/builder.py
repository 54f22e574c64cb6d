"""Small models with their inputs and expected outputs, and the seeded choices that make them."""

import random
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

FLOATS = ["float32"] * 4 + ["float16", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS + SIGNED + UNSIGNED
ALL_TYPES = [*NUMBERS, "bool"]
NEWEST_OPSET = 23


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list  # of (inputs, outputs)

    def save(self, root):
        """Writes ONNX's test-data layout, and returns the case's folder."""
        folder = Path(root) / self.name
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        for number, (inputs, outputs) in enumerate(self.data_sets):
            data = folder / f"test_data_set_{number}"
            data.mkdir(exist_ok=True)
            for kind, arrays in (("input", inputs), ("output", outputs)):
                for index, array in enumerate(arrays):
                    onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{index}.pb")
        return folder


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in session.get_inputs()]
    return [session.run(None, dict(zip(names, feed, strict=True))) for feed in feeds]


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def ints(values):
    return np.array(values, np.int64)


def floats(values):
    return np.array(values, np.float32)


class Builder(random.Random):
    """A graph under construction, and a source of random choices. Values are known by name."""

    def __init__(self, seed, opset=NEWEST_OPSET):
        super().__init__(seed)
        self.numbers = np.random.default_rng(zlib.crc32(seed.encode()))
        self.opset = opset
        self.nodes, self.weights, self.inputs, self.feed, self.functions = [], [], [], [], []
        self.later_feeds = []  # for further runs of the same model
        self.expected = None  # set by a recipe that onnxruntime cannot run
        self.declared = []  # the types of values that onnxruntime cannot infer
        self.domains = set()
        self.names = (f"v{number}" for number in range(1 << 30))

    def since(self, first):
        self.opset = self.randint(first, NEWEST_OPSET)

    def chance(self, probability=0.5):
        return self.random() < probability

    def maybe(self, value):
        return value if self.chance() else None

    def sizes(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, min_rank=0, max_rank=4):
        rank = self.randint(min_rank, max_rank)
        shape = [self.choice([1, 2, 3, 4, 5]) for _ in range(rank)]
        if shape and self.chance(0.4):
            shape[self.randrange(rank)] = self.choice([7, 8, 17, 33])
        return shape

    def narrower(self, shape):
        """A shape that broadcasts to `shape`."""
        return [1 if self.chance(0.3) else n for n in shape[self.randint(0, len(shape)) :]]

    def spelled(self, axis, rank):
        """The axis, sometimes counted from the end where the opset allows it."""
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def array(self, shape, dtype="float32", low=-2, high=2):
        if np.dtype(dtype).kind == "f":
            return np.array(self.numbers.uniform(low, high, shape), dtype)
        if dtype == "bool":
            return np.array(self.numbers.random(shape) < 0.5)
        low = max(low, np.iinfo(dtype).min)
        return np.array(self.numbers.integers(low, high, shape, endpoint=True), dtype)

    def input(self, array, dims=None):
        name = next(self.names)
        shape = array.shape if dims is None else dims
        self.inputs.append(helper.make_tensor_value_info(name, onnx_type(array.dtype), shape))
        self.feed.append(array)
        return name

    def new(self, *args, **kwargs):
        """An input with random values."""
        return self.input(self.array(*args, **kwargs))

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), next(self.names)))
        return self.weights[-1].name

    def either(self, array):
        return self.input(array) if self.chance() else self.weight(array)

    def op(self, operator, *inputs, outputs=1, name=None, **attributes):
        """Adds a node. Arrays become weights; an input or attribute of None is left out."""
        domain, _, operator = operator.rpartition(".")
        self.domains.add(domain)
        inputs = [x if isinstance(x, str | None) else self.weight(x) for x in inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        results = [next(self.names) for _ in range(outputs)]
        inputs = [x or "" for x in inputs]
        self.nodes.append(
            helper.make_node(operator, inputs, results, name, None, domain, **attributes)
        )
        return results[0] if outputs == 1 else results

    def op_with_lists(self, operator, x, since, lists, **attributes):
        """For operators whose lists of integers were attributes before opset `since`."""
        if self.opset < since:
            return self.op(operator, x, **lists, **attributes)
        inputs = [
            None if values is None else self.either(ints(values)) for values in lists.values()
        ]
        return self.op(operator, x, *inputs, **attributes)

    def subgraph(self, body, *inputs):
        """A graph attribute. `body` gets its inputs, given as (type, dims), and returns outputs."""
        outer, self.nodes = self.nodes, []
        infos = [
            helper.make_tensor_value_info(next(self.names), onnx_type(dtype), dims)
            for dtype, dims in inputs
        ]
        results = [self.op("Identity", x) for x in body(*(info.name for info in infos))]
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, next(self.names), infos, outputs)

    def opset_imports(self):
        others = [helper.make_opsetid(domain, 1) for domain in sorted(self.domains - {""})]
        return [helper.make_opsetid("", self.opset), *others]

    def model(self, outputs):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        infos = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, infos, self.weights)
        graph.value_info.extend(self.declared)
        return helper.make_model(
            graph, opset_imports=self.opset_imports(), ir_version=10, functions=self.functions
        )

    def by_reference(self, outputs):
        """Lets ONNX's reference evaluator say what the outputs are, and returns them."""
        feed = {info.name: array for info, array in zip(self.inputs, self.feed, strict=True)}
        results = ReferenceEvaluator(self.model(outputs)).run(None, feed)
        self.expected = [np.asarray(y) for y in results]
        return outputs

    def case(self, name, outputs, expected=None):
        """Without `expected`, onnxruntime says what the outputs are."""
        model, feeds = self.model(outputs), [self.feed, *self.later_feeds]
        results = run_onnxruntime(model, feeds) if expected is None else [expected]
        for info, array in zip(model.graph.output, results[0], strict=True):
            info.type.tensor_type.elem_type = onnx_type(array.dtype)
        return Case(name, model, list(zip(feeds, results, strict=True)))


class Family:
    """Recipes: functions that add nodes to a Builder and return the graph's outputs."""

    def __init__(self, name):
        self.name = name
        self.recipes = []

    def recipe(self, count):
        def register(function):
            self.recipes.append((function, count))
            return function

        return register

    def cases(self, seed=0):
        for recipe, count in self.recipes:
            for number in range(count):
                yield self.draw(recipe, number, seed)

    def case_prefix(self, recipe):
        return f"{self.name}_{recipe.__name__.strip('_')}"

    def draw(self, recipe, number, seed=0):
        name = f"{self.case_prefix(recipe)}_{number}"
        # onnxruntime lacks some of the types that ONNX allows.
        for attempt in range(100):
            builder = Builder(f"{name} {seed} {attempt}")
            builder.number = number
            try:
                return builder.case(name, recipe(builder), builder.expected)
            except NoKernel:
                continue
            except Exception as error:
                error.add_note(f"in {name}")
                raise
        raise RuntimeError(f"onnxruntime runs no form of {name}")
