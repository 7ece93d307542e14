"""Build an ONNX graph from the safetensors of a BERT encoder, as sentence-transformers saves one.

The graph uses ONNX Runtime's fused operators and has no attention mask, so its batches must not be padded.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from saddlecut.utils.arrays import Floats

_FUSED_DOMAIN = "com.microsoft"
# Fixed, because the defaults of the onnx package can be newer than ONNX Runtime supports.
_OPSET_VERSION = 17
_IR_VERSION = 8


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def add_node(self, operator: str, *inputs: str | Floats, **attributes: Any) -> str:
        """Append a node whose `inputs` are tensor names or constant arrays, and return the name of its output."""
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"output_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def _add_constant(self, values: Floats) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name


def build_bert_graph(weights_path: Path, config: dict[str, Any]) -> bytes:
    """Return a serialized graph from `input_ids` and `position_ids` to one vector per token."""
    weights = {name.removeprefix("bert."): values for name, values in load_file(weights_path).items()}
    builder = _GraphBuilder()

    def add_residual_norm(hidden: str, residual: str, prefix: str, *bias: Floats) -> str:
        scale = weights[f"{prefix}.LayerNorm.weight"]
        offset = weights[f"{prefix}.LayerNorm.bias"]
        epsilon = config.get("layer_norm_eps", 1e-12)
        return builder.add_node(
            "SkipLayerNormalization", hidden, residual, scale, offset, *bias, domain=_FUSED_DOMAIN, epsilon=epsilon
        )

    def add_output_block(hidden: str, residual: str, prefix: str) -> str:
        projected = builder.add_node("MatMul", hidden, weights[f"{prefix}.dense.weight"].T)
        return add_residual_norm(projected, residual, prefix, weights[f"{prefix}.dense.bias"])

    # Every token has type 0, so that embedding is added to the positions in advance.
    position_table = weights["embeddings.position_embeddings.weight"].astype(np.float32)
    position_table += weights["embeddings.token_type_embeddings.weight"][0]
    words = builder.add_node("Gather", weights["embeddings.word_embeddings.weight"], "input_ids")
    positions = builder.add_node("Gather", position_table, "position_ids")
    hidden = add_residual_norm(words, positions, "embeddings")
    for layer_index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{layer_index}"
        projections = [f"{layer}.attention.self.{name}" for name in ("query", "key", "value")]
        attended = builder.add_node(
            "Attention",
            hidden,
            np.hstack([weights[f"{projection}.weight"].T for projection in projections]),
            np.hstack([weights[f"{projection}.bias"] for projection in projections]),
            domain=_FUSED_DOMAIN,
            num_heads=config["num_attention_heads"],
        )
        hidden = add_output_block(attended, hidden, f"{layer}.attention.output")
        expanded = builder.add_node("MatMul", hidden, weights[f"{layer}.intermediate.dense.weight"].T)
        bias = weights[f"{layer}.intermediate.dense.bias"]
        activated = builder.add_node("BiasGelu", expanded, bias, domain=_FUSED_DOMAIN)
        hidden = add_output_block(activated, hidden, f"{layer}.output")

    input_names = "input_ids", "position_ids"
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]) for name in input_names]
    output = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, ["texts", "tokens", config["hidden_size"]])
    graph = helper.make_graph(builder.nodes, "bert", inputs, [output], builder.initializers)
    opsets = [helper.make_opsetid("", _OPSET_VERSION), helper.make_opsetid(_FUSED_DOMAIN, 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString())
