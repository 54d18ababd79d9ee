"""The stand-in for an array that records what NumPy is asked to do with it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from .._dtypes import Array, Shape
from .graph import Builder, Node
from .moves import MOVES

Handler = Callable[..., Any]
H = TypeVar("H", bound=Handler)

# NumPy's functions and ufuncs, and what records them. The ``numpy_*`` modules fill it.
HANDLERS: dict[Any, Handler] = {}


class Untraceable(TypeError):
    """A function did something that a program cannot record."""


def handles(*functions: Any) -> Callable[[H], H]:
    def decorate(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return decorate


def register(handlers: Mapping[Any, Handler]) -> None:
    HANDLERS.update(handlers)


def _has_complex(values: Sequence[Any]) -> bool:
    return any(
        _has_complex(x)
        if type(x) in (list, tuple)
        else isinstance(x, complex) or getattr(getattr(x, "dtype", None), "kind", "") == "c"
        for x in values
    )


def _dispatch(key: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if _has_complex(args):
        return HANDLERS["complex"](key, *args, **kwargs)
    if key not in HANDLERS:
        raise Untraceable(f"{name} cannot be traced")
    try:
        return HANDLERS[key](*args, **kwargs)
    except TypeError:
        signature = inspect.signature(HANDLERS[key])
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            unknown = ", ".join(f"{k}=" for k in kwargs if k not in signature.parameters)
            message = f"{name} with {unknown or 'these arguments'} cannot be traced"
            raise Untraceable(message) from None
        raise


def _method(function: Any) -> Handler:
    def method(*args: Any, **kwargs: Any) -> Any:
        if isinstance(function, np.ufunc):
            return function(*args)
        return _dispatch(function, f"ndarray.{function.__name__}", args, kwargs)

    return method


def _operator(ufunc: np.ufunc) -> tuple[Handler, ...]:
    """Return an operator's plain, reflected and in-place methods."""

    def in_place(self: Traced, other: Any) -> Any:
        return ufunc(self, other) if self.scalar else ufunc(self, other, out=(self,))

    return _method(ufunc), lambda self, other: ufunc(other, self), in_place


@dataclass
class _View:
    base: Traced
    move: Callable[[Array], Array]
    read: Callable[[], Traced]
    write: Callable[[Traced], None] | None
    read_at: int  # The base's node when it was last read.


class Traced:
    """An array with a shape and no values.

    A view (a slice, a transpose) keeps its ``base``: it is read again after the base
    changes, and a write to it goes through to the base, as in NumPy.
    """

    def __init__(self, builder: Builder, index: int, *, boolean: bool = False) -> None:
        self.builder, self._index, self.boolean = builder, index, boolean
        self._view: _View | None = None
        # What has no axes is one of NumPy's immutable scalars, unless an input or a view.
        self.scalar = not self.shape

    @property
    def index(self) -> int:
        """The node that holds this array's present value."""
        if self._view and self._view.base.index != self._view.read_at and (view := self._alias()):
            self._index, view.read_at = view.read().index, view.base.index
        return self._index

    def view(
        self,
        move: Callable[[Array], Array],
        read: Callable[[], Traced],
        write: Callable[[Traced], None] | None = None,
    ) -> Traced:
        """Return a view, read-only without ``write``. ``move`` makes it of a plain array."""
        result = Traced(self.builder, read().index, boolean=self.boolean)
        result._view, result.scalar = _View(self, move, read, write, self.index), False
        return result

    def _layout(self) -> Array:
        """Return a plain array with this one's strides, if all that is computed is in C order."""
        view = self._view
        return view.move(view.base._layout()) if view else np.empty(self.shape, bool)

    def _alias(self) -> _View | None:
        """Return the view, unless NumPy would have copied: it does to reshape a transpose.

        The difference shows only after a write, so it is checked only then.
        """
        if self._view:
            layout = self._view.base._layout()
            if not np.may_share_memory(layout, self._view.move(layout)):
                self._view = None
        return self._view

    def assign(self, value: Traced) -> None:
        if not (view := self._alias()):
            self._index = value.index
        elif view.write:
            view.write(value)
        else:
            raise ValueError("assignment destination is read-only")

    @property
    def shape(self) -> Shape:
        return self.builder.nodes[self._index].shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self.boolean else np.float64)

    @property
    def real(self) -> Traced:
        return self

    @property
    def imag(self) -> Any:
        return np.zeros_like(self)

    @property
    def T(self) -> Any:
        return HANDLERS[np.transpose](self)

    @property
    def mT(self) -> Any:
        return HANDLERS[np.swapaxes](self, -1, -2)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        key = ufunc if method == "__call__" else (ufunc, method)
        name = ufunc.__name__ if key is ufunc else f"{ufunc.__name__}.{method}"
        out, *_ = kwargs.pop("out", (None,))
        if kwargs and key is ufunc and key in HANDLERS:
            raise Untraceable(f"{name} with {'=, '.join(kwargs)}= cannot be traced")
        if not any(isinstance(arg, Traced) for arg in args):
            args = (lift(self.builder, args[0]), *args[1:])
        result = _dispatch(key, name, args, kwargs)
        if out is None:
            return result
        if not isinstance(result, Traced):
            raise Untraceable("a complex result cannot be written into a real array")
        if not isinstance(out, Traced):
            raise Untraceable("a write into a plain array cannot be traced; use np.zeros_like")
        out.assign(HANDLERS[np.broadcast_to](result, out.shape))
        return out

    def __array_function__(self, function: Handler, types: Any, args: Any, kwargs: Any) -> Any:
        return _dispatch(function, f"{function.__module__}.{function.__name__}", args, kwargs)

    if not TYPE_CHECKING:  # Or a type checker would accept every attribute.

        def __getattr__(self, name: str) -> NoReturn:
            if not name.startswith("_") and hasattr(np.ndarray, name):
                raise Untraceable(f"ndarray.{name} cannot be traced")
            raise AttributeError(f"an array has no attribute {name!r}")

    def _needs_values(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Untraceable(
            "this needs an array's values (np.asarray, float(), if, or a write into a "
            "plain array), which a trace does not have; np.where can choose by value"
        )

    __array__ = __float__ = __int__ = __index__ = __bool__ = __round__ = _needs_values
    item = tolist = _needs_values

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return HANDLERS["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        HANDLERS["setitem"](self, key, value)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return HANDLERS[np.reshape](self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        return HANDLERS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self) -> Traced:
        return Traced(self.builder, self.index, boolean=self.boolean)

    def __copy__(self, memo: Any = None) -> Traced:
        return self.copy()

    __deepcopy__ = __copy__

    def flatten(self, order: str = "C") -> Any:
        return self.copy().reshape(-1, order=order)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """Convert. float32 and float64 both stand for the dtype under test; others round."""
        target = np.dtype(dtype)
        if target.kind == "b":
            return self != 0
        if not self.boolean and (target.kind != "f" or target.itemsize < 4):
            return HANDLERS["astype"](self, target)
        return Traced(self.builder, self.index) if copy or self.boolean else self

    sum, mean, var, std, prod = map(_method, (np.sum, np.mean, np.var, np.std, np.prod))
    max, min, any, all, clip = map(_method, (np.max, np.min, np.any, np.all, np.clip))
    cumsum, cumprod, dot, trace = map(_method, (np.cumsum, np.cumprod, np.dot, np.trace))
    ravel, squeeze, swapaxes, conj = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.conj))
    argmax, argmin, argsort = map(_method, (np.argmax, np.argmin, np.argsort))
    repeat, take, diagonal, round = map(_method, (np.repeat, np.take, np.diagonal, np.round))

    __add__, __radd__, __iadd__ = _operator(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide)
    __pow__, __rpow__, __ipow__ = _operator(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operator(np.matmul)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operator(np.remainder)
    __xor__, __rxor__, __ixor__ = _operator(np.logical_xor)
    __and__, __rand__, __iand__ = _operator(np.logical_and)
    __or__, __ror__, __ior__ = _operator(np.logical_or)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __pos__, __abs__ = map(_method, (np.negative, np.positive, np.absolute))
    __invert__ = _method(np.logical_not)


def builder_of(*values: Any) -> Builder:
    return next(value.builder for value in values if isinstance(value, Traced))


def shape_of(value: Any) -> Shape:
    return value.shape if isinstance(value, Traced) else np.shape(value)


def is_mask(value: Any) -> bool:
    return value.boolean if isinstance(value, Traced) else np.asarray(value).dtype.kind == "b"


def lift(builder: Builder, value: Any) -> Traced:
    """Return a value as a traced array, making a constant of a plain one."""
    if isinstance(value, Traced):
        if value.builder is not builder:
            raise Untraceable("this array belongs to another trace; pass it as an argument")
        return value
    if value is None:  # NumPy would convert it to NaN.
        raise TypeError("expected an array or a number, not None")
    if np.iscomplexobj(value):
        raise Untraceable("complex numbers cannot be traced here")
    array = np.array(value, np.float64)
    index = builder.add(Node("constant", (), array.shape, {"value": array}))
    return Traced(builder, index, boolean=is_mask(value))


def placeholder(builder: Builder, shape: Shape) -> Traced:
    result = Traced(builder, builder.add(Node("input", (), shape, {})))
    result.scalar = False
    return result


def emit(op: str, operands: Sequence[Any], shape: Sequence[int], /, **attrs: Any) -> Traced:
    """Append a primitive to the program that its operands belong to."""
    builder = builder_of(*operands)
    arrays = [lift(builder, operand) for operand in operands]
    index = builder.add(Node(op, tuple(x.index for x in arrays), tuple(map(int, shape)), attrs))
    return Traced(builder, index, boolean=op in MOVES and all(x.boolean for x in arrays))


def elementwise(op: str, *operands: Any, **attrs: Any) -> Traced:
    return emit(op, operands, np.broadcast_shapes(*map(shape_of, operands)), **attrs)
