"""Exports a policy as an ONNX graph, in float64 except for a PyTorch module's float32."""

from typing import Any

import numpy as np
import onnx
from gymnasium.spaces import flatdim
from onnx import helper, numpy_helper

import mpi_es
from mpi_es.arrays import Ints, State
from mpi_es.errors import UserError
from mpi_es.policies.convolutional_model import ConvolutionalModel, InputEntry
from mpi_es.policies.images import FrameFormat
from mpi_es.policies.module_model import ModuleModel
from mpi_es.policies.policy import Policy

MAX_PARAMETER_BYTES = 2 * 10**9  # a Protocol Buffers message holds less than 2**31
OPSET, IR_VERSION = 17, 8  # old enough for most runtimes
FLOAT, DOUBLE = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. Each input is a name or a constant."""
        names = [x if isinstance(x, str) else self._add_constant(x) for x in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_graph(self, graph: onnx.GraphProto, *inputs: str) -> list[str]:
        """Inline another graph, and return the names of its outputs."""
        graph = onnx.compose.add_prefix_graph(graph, "module/")
        for value, name in zip(graph.input, inputs, strict=False):
            self("Identity", name, output=value.name)
        self.nodes += graph.node
        self.constants += graph.initializer
        return [value.name for value in graph.output]

    def _add_constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def build_model(source: Policy, metadata: dict[str, str]) -> onnx.ModelProto:
    if source.parameters.nbytes > MAX_PARAMETER_BYTES:
        raise UserError(
            f"{len(source.parameters):,} parameters exceed the 2 GB of an ONNX file. "
            "Use .safetensors or .npz."
        )
    policy, policy_model = source.export_arrays(), source.policy_model
    add_node, shape = GraphBuilder(), policy["action_shape"].tolist()
    action_type = helper.np_dtype_to_tensor_dtype(np.dtype(str(policy["action_dtype"])))
    flat_action = (
        _add_best_move(add_node, policy)
        if policy["scores_moves"]
        else _add_action(add_node, policy, _add_outputs(add_node, source, policy))
    )
    add_node(
        "Cast", add_node("Reshape", flat_action, [-1, *shape]), to=action_type, output="action"
    )

    def describe_batch(name: str, element_type: int, *sizes: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, element_type, ["batch", *sizes])

    inputs = [describe_batch("observation", DOUBLE, flatdim(policy_model.observation_space))]
    outputs = [describe_batch("action", action_type, *shape)]
    if memory := int(policy["memory"]):
        inputs.append(describe_batch("memory", DOUBLE, memory))
        outputs.append(describe_batch("next_memory", DOUBLE, memory))
    model = helper.make_model(
        helper.make_graph(add_node.nodes, "policy", inputs, outputs, add_node.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="mpi_es",
        producer_version=mpi_es.__version__,
    )
    helper.set_model_props(model, {"architecture": str(policy["architecture"]), **metadata})
    return model


def _replace_nan_with_zero(add_node: GraphBuilder, x: str) -> str:
    return add_node("Where", add_node("Equal", x, x), x, 0.0)


def _add_outputs(add_node: GraphBuilder, source: Policy, policy: State) -> str:
    model, x = source.policy_model, "observation"
    if isinstance(model, ConvolutionalModel):
        x = add_node("Concat", *(_add_entry(add_node, entry) for entry in model.entries), axis=1)
    x = add_node("Mul", add_node("Sub", x, policy["mean"]), policy["scale"])
    x = _replace_nan_with_zero(add_node, x)
    if np.isfinite(policy["clip"]):
        x = add_node("Clip", x, -policy["clip"], policy["clip"])
    if not isinstance(model, ModuleModel):
        return _add_network(add_node, policy, x)
    graph = onnx.load_from_string(model.export_onnx(source.parameters, OPSET)).graph
    input_type = helper.np_dtype_to_tensor_dtype(np.dtype(model.input_dtype))
    inputs = [add_node("Cast", add_node("Reshape", x, [-1, *model.input_shape]), to=input_type)]
    if policy["memory"]:
        inputs.append(add_node("Cast", "memory", to=FLOAT))
    outputs = add_node.add_graph(graph, *inputs)
    if policy["memory"]:
        add_node("Cast", outputs[1], to=DOUBLE, output="next_memory")
    return add_node("Cast", outputs[0], to=DOUBLE)


def _add_entry(add_node: GraphBuilder, entry: InputEntry) -> str:
    x = add_node("Slice", "observation", [entry.source.start], [entry.source.stop], [1])
    return _add_frame(add_node, x, entry.frame_format) if entry.frame_format else x


def _add_frame(add_node: GraphBuilder, x: str, frame_format: FrameFormat) -> str:
    def create_averaging_matrix(edges: Ints) -> np.ndarray:
        return np.repeat(np.diag(1 / np.diff(edges)), np.diff(edges), axis=0)

    x = add_node("Reshape", x, [-1, *frame_format.source_shape])
    x = add_node("Transpose", add_node("MatMul", x, frame_format.mixing.T), perm=[0, 1, 4, 2, 3])
    x = add_node("MatMul", x, create_averaging_matrix(frame_format.column_edges))
    x = add_node("MatMul", create_averaging_matrix(frame_format.row_edges).T, x)
    return add_node("Flatten", x)


def _add_network(add_node: GraphBuilder, policy: State, x: str) -> str:
    if policy["memory"]:
        x = add_node("Concat", "memory", x, axis=1)
    for i in range(int(policy["layers"])):
        layer = [add_node("Cast", policy[f"{name}_{i}"], to=DOUBLE) for name in ("weights", "bias")]
        x = add_node("Gemm", x, *layer)
        if i < policy["layers"] - 1:
            x = add_node("Tanh", x, output="next_memory" if policy["memory"] and i == 0 else "")
    return x


def _add_action(add_node: GraphBuilder, policy: State, y: str) -> str:
    best = add_node("ArgMax", add_node("Gather", y, policy["outputs"], axis=1), axis=2, keepdims=0)
    choice = add_node("Add", add_node("Cast", best, to=DOUBLE), policy["low"])
    if policy["discrete"].all():
        return choice
    value = add_node("Gather", y, policy["outputs"][:, 0], axis=1)
    value = _replace_nan_with_zero(add_node, value)
    value = add_node("Add", add_node("Mul", value, policy["radius"]), policy["centre"])
    value = add_node("Min", add_node("Max", value, policy["low"]), policy["high"])
    value = add_node("Where", policy["integer"], add_node("Round", value), value)
    return add_node("Where", policy["discrete"], choice, value)


def _add_best_move(add_node: GraphBuilder, policy: State) -> str:
    features = len(policy["weights_0"])
    table = add_node("Reshape", "observation", [0, features + 1, -1])
    terms = add_node("Mul", add_node("Slice", table, [0], [features], [1]), policy["weights_0"])
    # Moves often tie. A cumulative sum rounds as the policy does; a matrix product may not.
    values = add_node("Gather", add_node("CumSum", terms, 1), features - 1, axis=1)
    illegal = add_node("Equal", add_node("Gather", table, features, axis=1), 0.0)
    return add_node("ArgMax", add_node("Where", illegal, -np.inf, values), axis=1)
