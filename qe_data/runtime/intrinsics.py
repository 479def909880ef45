"""Two operations for compiled code that numba lacks. In Python, they have no effect."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

_READ, _ALL_CACHE_LEVELS, _DATA_CACHE = 0, 3, 1  # the arguments of `llvm.prefetch`


def prefetch(values: np.ndarray, index: int) -> None:
    """Start to load `values[index]` into the cache. `index` may be out of bounds."""


@type_callable(prefetch)
def _infer_prefetch_type(context: Any) -> Any:
    return lambda values, index: types.none


@lower_builtin(prefetch, types.Array, types.Integer)
def _lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    address = builder.bitcast(builder.gep(values.data, [index]), cgutils.voidptr_t)
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [address, *map(cgutils.int32_t, (_READ, _ALL_CACHE_LEVELS, _DATA_CACHE))])
    return context.get_dummy_value()


def borrow[T](value: T) -> T:
    """Return an array, or nested tuples of arrays, without reference counts, whose updates are atomic and slow.

    `value` must be an argument of a kernel, which its caller keeps alive. The kernel must return no view of it.
    """
    return value


@type_callable(borrow)
def _infer_borrow_type(context: Any) -> Any:
    return lambda value: value


def _drop_owners(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    if isinstance(value_type, types.Array):
        array = context.make_array(value_type)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    members = zip(value_type, cgutils.unpack_tuple(builder, value), strict=True)
    return context.make_tuple(builder, value_type, [_drop_owners(context, builder, *member) for member in members])


@lower_builtin(borrow, types.Any)
def _lower_borrow(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _drop_owners(context, builder, signature.args[0], arguments[0])
