"""The processor instructions that numba has no name for.

Those that touch memory do no checking of their own unless numba's bounds checks are on. Words are
64-bit, and the first byte in memory is the lowest.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BLOCK = ir.VectorType(_BYTE, 64)

intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, pointee: Any, size: int) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in at, builder.add(at, _WORD(size - 1)):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    return builder.bitcast(builder.gep(view.data, [at]), pointee.as_pointer())


@intrinsic
def load_word(_: Any, data: Any, at: Any) -> Any:
    """`data[at:at + 8]` as a word."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, data, args[0], args[1], _WORD, 8), align=1)

    return types.uint64(data, types.int64), build


@intrinsic
def store_word(_: Any, data: Any, at: Any, word: Any) -> Any:
    """Set `data[at:at + 8]` to the word."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, data, args[0], args[1], _WORD, 8), align=1)

    return types.void(data, types.int64, types.uint64), build


@intrinsic
def bytes_between(_: Any, data: Any, at: Any, low: Any, high: Any) -> Any:
    """A word whose bit i tells whether `low <= data[at + i] <= high`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def repeated(byte: Any) -> Any:
            first = builder.insert_element(_BLOCK(None), byte, _INT(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT, 64)(None))

        block = builder.load(_address(context, builder, data, args[0], args[1], _BLOCK, 64), align=1)
        above, width = builder.sub(block, repeated(args[2])), repeated(builder.sub(args[3], args[2]))
        return builder.bitcast(builder.icmp_unsigned("<=", above, width), _WORD)

    return types.uint64(data, types.int64, types.uint8, types.uint8), build


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring `array[at]` into the cache. It has no other effect, whatever the index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(start, [args[1]]), _BYTE.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.int64), build


@intrinsic
def folded_product(_: Any, a: Any, b: Any) -> Any:
    """The two halves of the 128-bit product, xor-ed."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _WORD)

    return types.uint64(types.uint64, types.uint64), build


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    """The word with its bytes reversed, so that words compare as their bytes in memory do."""
    return types.uint64(types.uint64), lambda context, builder, signature, args: builder.bswap(args[0])


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    defined = ir.IntType(1)(0)
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.cttz(args[0], defined)


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def raise_pending(_: Any) -> Any:
    """Leave the kernel with the exception that a function of CPython has set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with builder.if_then(cgutils.true_bit):  # what follows the call needs a block of its own
            context.call_conv.return_exc(builder)

    return types.void(), build


@intrinsic
def object_field(_: Any, address: Any) -> Any:
    """The word at an address within a live Python object. Nothing can check this one."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], _WORD.as_pointer()))

    return types.int64(types.int64), build
