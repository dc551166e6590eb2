"""The few vector instructions that the compiler does not find by itself, as LLVM code for any processor."""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# So many steps' coefficients stay in the first-level cache between being computed and being scanned.
BLOCK = 512
_LANE_0 = ir.IntType(32)(0)


class _Vectors:
    """Emits operations on vectors of LANES floats."""

    def __init__(self, context: Any, builder: Any, array_type: Any) -> None:
        self.context, self.builder, self.array_type = context, builder, array_type
        number = context.get_value_type(array_type.dtype)
        self.type, self.alignment = ir.VectorType(number, LANES), context.get_abi_sizeof(number)
        self.zeros, self.ones = self.type([0.0] * LANES), self.type([1.0] * LANES)

    def array(self, array: Any) -> Any:
        return self.context.make_array(self.array_type)(self.context, self.builder, array)

    def row(self, matrix: Any, index: Any) -> Any:
        _, width = cgutils.unpack_tuple(self.builder, self.array(matrix).shape)
        return self.builder.gep(self.array(matrix).data, [self.builder.mul(index, width)])

    def address(self, pointer: Any, index: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(pointer, [index]), self.type.as_pointer())

    def load(self, pointer: Any, index: Any) -> Any:
        return self.builder.load(self.address(pointer, index), align=self.alignment)

    def store(self, vector: Any, pointer: Any, index: Any) -> None:
        self.builder.store(vector, self.address(pointer, index), align=self.alignment)

    def shuffle(self, vector: Any, filler: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, filler, ir.VectorType(ir.IntType(32), LANES)(lanes))

    def repeat(self, number: Any) -> Any:
        return self.shuffle(self.builder.insert_element(self.zeros, number, _LANE_0), self.zeros, [0] * LANES)

    def multiply_add(self, a: Any, c: Any, x: Any) -> Any:
        return self.builder.fadd(a, self.builder.fmul(c, x, flags=["contract"]), flags=["contract"])

    def apply(self, a: Any, c: Any, x: Any) -> Any:
        """Emit a + c x, which is a where c is 0, whatever x is."""
        return self.builder.select(
            self.builder.fcmp_unordered("!=", c, self.zeros), self.multiply_add(a, c, x), a
        )


def _stack_block(_: Any, like: Any) -> Any:
    """Return BLOCK floats on the stack. They overlap no array, so a loop that fills them is vectorised."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = cgutils.alloca_once(builder, context.get_value_type(like.dtype), size=BLOCK)
        block.align = 64
        return block

    return types.CPointer(like.dtype)(like), emit


def _scan_along(_: Any, terms: Any, decays: Any, j: Any, out: Any, i: Any, later: Any) -> Any:
    """Scan LANES steps of a row into out[i:], given the x that follows them, and return x at the first.

    The maps x -> a + c x compose, so each lane absorbs its neighbour 1, 2, 4, ... lanes later. After
    log₂ LANES rounds every lane depends on `later` alone. A scalar loop would wait for every step.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, decays, j, out, i, later = arguments
        vectors = _Vectors(context, builder, signature.args[3])
        a, c = vectors.load(terms, j), vectors.load(decays, j)
        distance = 1
        while distance < LANES:
            shift = list(range(distance, distance + LANES))
            a = vectors.apply(a, c, vectors.shuffle(a, vectors.zeros, shift))
            c = vectors.apply(vectors.zeros, c, vectors.shuffle(c, vectors.ones, shift))
            distance *= 2
        x = vectors.apply(a, c, vectors.repeat(later))
        vectors.store(x, vectors.array(out).data, i)
        return builder.extract_element(x, _LANE_0)

    return out.dtype(terms, decays, types.intp, out, types.intp, out.dtype), emit


def _scan_across(_: Any, terms: Any, decays: Any, j: Any, out: Any, i: Any, later_index: Any) -> Any:
    """Scan one step of LANES rows into out[i:], from their next step in out[later_index:]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        terms, decays, j, out, i, later_index = arguments
        vectors = _Vectors(context, builder, signature.args[3])
        later = vectors.load(vectors.array(out).data, later_index)
        vectors.store(
            vectors.apply(vectors.load(terms, j), vectors.load(decays, j), later), vectors.array(out).data, i
        )

    return types.none(terms, decays, types.intp, out, types.intp, types.intp), emit


def _copy_lanes(_: Any, source: Any, i: Any, target: Any, j: Any) -> Any:
    """Copy LANES floats between flat indices of two contiguous arrays."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, i, target, j = arguments
        reader, writer = (_Vectors(context, builder, signature.args[k]) for k in (0, 2))
        writer.store(reader.load(reader.array(source).data, i), writer.array(target).data, j)

    return types.none(source, types.intp, target, types.intp), emit


def _add_outer_products(_: Any, block: Any, count: Any, total: Any, left: Any, right: Any) -> Any:
    """Add Σ_{k<count} outer(block[k, left:], block[k, right:]) to LANES² entries of a float64 total."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        block, count, total, left, right = arguments
        vectors, wide = (_Vectors(context, builder, signature.args[k]) for k in (0, 2))
        # As many rows of the tile at a time as fill half of the registers.
        register_bytes = 1024 if "+avx512f" in context.codegen().magic_tuple()[2] else 256
        height = register_bytes // (LANES * vectors.alignment)
        sums = [cgutils.alloca_once(builder, vectors.type) for _ in range(height)]
        for top in range(0, LANES, height):
            indices = [builder.add(left, left.type(top + i)) for i in range(height)]
            for part in sums:
                builder.store(vectors.zeros, part)
            with cgutils.for_range(builder, count) as loop:
                row = vectors.row(block, loop.index)
                columns = vectors.load(row, right)
                for i, part in zip(indices, sums, strict=True):
                    factor = vectors.repeat(builder.load(builder.gep(row, [i])))
                    builder.store(vectors.multiply_add(builder.load(part), factor, columns), part)
            for i, part in zip(indices, sums, strict=True):
                row, widened = wide.row(total, i), builder.fpext(builder.load(part), wide.type)
                wide.store(builder.fadd(wide.load(row, right), widened), row, right)

    return types.none(block, types.intp, total, types.intp, types.intp), emit


stack_block = intrinsic(_stack_block)
scan_along = intrinsic(_scan_along)
scan_across = intrinsic(_scan_across)
copy_lanes = intrinsic(_copy_lanes)
add_outer_products = intrinsic(_add_outer_products)
