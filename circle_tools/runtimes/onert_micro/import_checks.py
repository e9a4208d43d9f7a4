"""The rules that onert-micro checks when it imports a model. It takes the others on trust."""

from collections.abc import Callable
from typing import NamedTuple

from circle_tools.graph import Operator, Tensor, TensorType

_Y = -1
"""The first output, among positions that otherwise count the inputs."""


class _Check(NamedTuple):
    operators: str
    holds: Callable[..., bool]
    positions: tuple[int, ...]


def _same_type(*tensors: Tensor) -> bool:
    return len({tensor.type for tensor in tensors}) == 1


def _same_shape(*tensors: Tensor) -> bool:
    """A scalar counts as a vector of one."""
    return len({tuple(tensor.shape) or (1,) for tensor in tensors}) == 1


def _same_rank(*tensors: Tensor) -> bool:
    return len({len(tensor.shape) or 1 for tensor in tensors}) == 1


def _same_size(*tensors: Tensor) -> bool:
    return len({tensor.size for tensor in tensors}) == 1


def _is_single(tensor: Tensor) -> bool:
    return tensor.size == 1


def _have_scales(*tensors: Tensor) -> bool:
    return tensors[0].type is not TensorType.INT8 or all(it.is_quantized for it in tensors)


def _floats_together(*tensors: Tensor) -> bool:
    return tensors[0].type is not TensorType.FLOAT32 or _same_type(*tensors)


def _one_bias_each(weights: Tensor, bias: Tensor) -> bool:
    return tuple(weights.shape[:1]) == (bias.size,)


def _typed(*types: TensorType) -> Callable[..., bool]:
    return lambda *tensors: all(tensor.type in types for tensor in tensors)


def _ranked(*ranks: int) -> Callable[..., bool]:
    return lambda *tensors: all((len(tensor.shape) or 1) in ranks for tensor in tensors)


_UNARY = (
    "ABS CEIL COS ELU EXP FLOOR L2_NORMALIZATION LEAKY_RELU LOG LOG_SOFTMAX LOGISTIC NEG RELU "
    "RELU6 ROUND RSQRT SIN SQRT SQUARE TANH ZEROS_LIKE"
)
_BINARY = "ADD BATCH_MATMUL DIV FLOOR_DIV FLOOR_MOD MUL SQUARED_DIFFERENCE SUB"
_COMPARING = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
_LOGICAL = "LOGICAL_AND LOGICAL_OR"
_POOLS = "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D"
_REDUCING = "MEAN REDUCE_MAX REDUCE_PROD SUM"
_SLICING = "BATCH_TO_SPACE_ND SLICE SPACE_TO_BATCH_ND STRIDED_SLICE"
_MOVING = "EXPAND_DIMS GATHER GATHER_ND PACK PAD RESHAPE SPACE_TO_DEPTH SPLIT_V UNPACK"
_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
_INT32 = _typed(TensorType.INT32)

_CHECKS = [
    _Check(f"{_UNARY} {_POOLS} {_REDUCING} {_SLICING} {_MOVING}", _same_type, (0, _Y)),
    _Check("ADD_N DEPTHWISE_CONV_2D GRU SOFTMAX", _same_type, (0, _Y)),
    _Check(f"{_BINARY} MAXIMUM MINIMUM", _same_type, (0, 1, _Y)),
    _Check(f"{_COMPARING} {_CONVOLUTIONS}", _same_type, (0, 1)),
    *(_Check("ADD_N CONCATENATION PACK", _same_type, (0, other)) for other in range(1, 6)),
    _Check("FILL SPLIT", _same_type, (1, _Y)),
    _Check("TRANSPOSE_CONV", _same_type, (1, 2, _Y)),
    _Check("FULLY_CONNECTED", _floats_together, (1, 0, _Y)),
    _Check("DEPTHWISE_CONV_2D FULLY_CONNECTED", _floats_together, (1, 2)),
    _Check("SVDF", _floats_together, (0, 1, 2, 4, _Y)),
    _Check("SVDF", _floats_together, (0, 3)),
    _Check(f"{_COMPARING} {_LOGICAL} LOGICAL_NOT", _typed(TensorType.BOOL), (_Y,)),
    _Check(_LOGICAL, _typed(TensorType.BOOL), (0, 1)),
    _Check("LOGICAL_NOT", _typed(TensorType.BOOL), (0,)),
    _Check("DEQUANTIZE", _typed(TensorType.FLOAT32), (_Y,)),
    _Check("QUANTIZE", _typed(TensorType.FLOAT32), (0,)),
    _Check("EXPAND_DIMS", _typed(TensorType.INT32, TensorType.INT64), (1,)),
    _Check("FILL", _typed(TensorType.INT32, TensorType.INT64), (0,)),
    _Check("ARG_MAX ARG_MIN SHAPE", _INT32, (_Y,)),
    _Check(f"{_REDUCING} ARG_MAX ARG_MIN GATHER GATHER_ND PAD TRANSPOSE", _INT32, (1,)),
    _Check(f"{_SLICING} SPLIT_V", _INT32, (1, 2)),
    _Check("STRIDED_SLICE", _INT32, (3,)),
    _Check("SPLIT", _INT32, (0,)),
    _Check(f"{_UNARY} CAST DEQUANTIZE LOGICAL_NOT QUANTIZE", _same_shape, (0, _Y)),
    _Check("ADD_N", _same_shape, (0, 1)),
    _Check("SOFTMAX", _same_rank, (0, _Y)),
    _Check(_LOGICAL, _same_size, (0, 1)),
    _Check("ARG_MAX ARG_MIN FILL", _is_single, (1,)),
    _Check("SPLIT", _is_single, (0,)),
    _Check("SPLIT_V", _is_single, (2,)),
    _Check("TRANSPOSE", lambda x, perm: perm.size == (len(x.shape) or 1), (0, 1)),
    _Check("RESHAPE", _same_size, (0, _Y)),
    _Check(f"{_POOLS} {_CONVOLUTIONS}", _ranked(4), (0, _Y)),
    _Check(f"{_CONVOLUTIONS} TRANSPOSE_CONV", _ranked(4), (1,)),
    _Check("TRANSPOSE_CONV", _ranked(4), (2,)),
    _Check("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", _ranked(3, 4), (0, _Y)),
    _Check("FULLY_CONNECTED", _ranked(2), (1,)),
    _Check("SVDF", _ranked(2), (0, 1, 2, _Y)),
    _Check("DEPTHWISE_CONV_2D", _ranked(1), (2,)),
    _Check("SLICE", _ranked(1), (1, 2)),
    _Check("TRANSPOSE", _ranked(1), (1,)),
    _Check("CONV_2D FULLY_CONNECTED", _one_bias_each, (1, 2)),
    _Check(f"{_UNARY} {_POOLS} GATHER SOFTMAX", _have_scales, (0, _Y)),
    _Check(f"{_BINARY} {_CONVOLUTIONS} FULLY_CONNECTED", _have_scales, (0, 1, _Y)),
]


def fails_import(operator: Operator) -> bool:
    """Whether one of these checks fails. onert-micro has a few more, which this leaves out."""
    if not operator.inputs or not operator.outputs:
        return True
    if operator.name in ("SPLIT_V", "UNPACK") and not _same_type(*operator.outputs):
        return True
    operands = {**dict(enumerate(operator.inputs)), _Y: operator.outputs[0]}
    for operators, holds, positions in _CHECKS:
        tensors = [operands.get(position) for position in positions]
        if operator.name in operators.split() and all(tensors) and not holds(*tensors):
            return True
    return False
