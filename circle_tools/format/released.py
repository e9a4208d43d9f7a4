"""What a released TFLite runtime will not know, according to the `tflite` package."""

from circle_tools.format.dialects import tflite_only_fields
from circle_tools.graph import Model


def unreleased_names(model: Model) -> list[str]:
    """The model's operators, types, schemes and fields that the released schema lacks."""
    import tflite

    tensors = [tensor for subgraph in model.subgraphs for tensor in subgraph.tensors]
    details = [it.quantization.details for it in tensors if it.quantization]
    used = [
        (tflite.BuiltinOperator, {operator.code for operator in model.operators()}),
        (tflite.TensorType, {tensor.type.name for tensor in tensors}),
        (tflite.QuantizationDetails, {it.table for it in details if it}),
    ]
    unknown = {name for enum, names in used for name in names if not hasattr(enum, name)}
    return sorted(unknown | tflite_only_fields(model))
