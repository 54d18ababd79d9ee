"""Running a PyTorch function op by op, and leaving its modules as they were."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from xgrad.adapter import Function, Tensor, Watched, Watcher

_IDLE = re.compile("empty|^detach$")
_PRODUCTS = re.compile(r"mm$|matmul|linear$|convolution$|attention|rnn|lstm")


def _dense(*values: Any) -> list[Tensor]:
    tensors = (x for x in tree_leaves(values) if isinstance(x, torch.Tensor))
    return [x for x in tensors if x.layout is torch.strided and not x.is_nested and x.numel()]


def _address(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _written(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
    """Return the operands that an op may write into. Batch norm's schema leaves its own out."""
    schema = op._schema.arguments
    given = {**dict(zip((one.name for one in schema), args, strict=False)), **kwargs}
    names = (one.name for one in schema if one.alias_info and one.alias_info.is_write)
    return _dense([given.get(name) for name in (*names, "running_mean", "running_var")])


def _is_within_compiled_call() -> bool:
    return any(frame.f_code.co_name == "compile_wrapper" for frame, _ in traceback.walk_stack(None))


class _Showing(TorchDispatchMode):  # type: ignore[misc]
    """Shows a watcher each op's results, and notes the tensors that were there before the call."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher, self._made, self._views = watcher, set[int](), dict[int, Tensor]()
        self.sources: dict[int, Tensor] = {}
        self.before: dict[int, tuple[Tensor, Tensor]] = {}  # Each written one, and a copy.
        self.is_random = self.is_compiled = False

    def _is_older(self, tensor: Tensor) -> bool:
        return _address(tensor) not in self._made

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        operands = _dense(args, kwargs)
        for x in filter(self._is_older, operands):
            if x.is_floating_point() and id(x) not in self._views:
                self.sources.setdefault(id(x), x)
        for x in filter(self._is_older, _written(op, args, kwargs)):
            self.before.setdefault(id(x), (x, x.clone()))
        is_seeded = torch.Tag.nondeterministic_seeded in op.tags
        generator = torch.get_rng_state() if is_seeded else None
        result = op(*args, **kwargs)
        results, used = _dense(result), {*map(_address, operands)}
        if generator is not None and any(y.numel() > 1 for y in results):
            # Attention has that tag even without dropout, and a GPU has another generator.
            drew = not torch.equal(generator, torch.get_rng_state())
            self.is_random |= drew or ("attention" not in name and not results[0].is_cpu)
        if "torch._dynamo" in sys.modules:
            self.is_compiled = self.is_compiled or _is_within_compiled_call()
        for y in results:
            if _address(y) not in used:
                self._made.add(_address(y))
            if self._is_older(y):
                self._views[id(y)] = y
            elif name == "topk" or (y.is_floating_point() and not _IDLE.search(name)):
                self._watcher(y, product=bool(_PRODUCTS.search(name)))
        return result


class _Buffers:
    """The buffers of the modules that are called, of which a module may assign new ones."""

    def __init__(self) -> None:
        self._before: dict[Any, dict[str, Tensor]] = {}

    def note(self, module: Any, args: Any) -> None:
        self._before.setdefault(module, dict(module._buffers))

    def restore(self) -> list[Tensor]:
        """Put the old buffers back, and return the new ones."""
        new = []
        for module, buffers in self._before.items():
            new += [x for name, x in module._buffers.items() if x is not buffers.get(name)]
            module._buffers.update(buffers)
        return _dense(new)


@contextlib.contextmanager
def _uncompiled() -> Iterator[None]:
    has_stance = "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance")
    with torch.compiler.set_stance("force_eager") if has_stance else contextlib.nullcontext():
        yield


def _gradients(
    outputs: Sequence[Tensor], sources: Sequence[Tensor], cotangents: Mapping[int, Tensor]
) -> list[Tensor | None]:
    seeds = {k: g for k, g in cotangents.items() if outputs[k].requires_grad}
    live = [x for x in sources if x.requires_grad]
    if not (seeds and live):
        return [None] * len(sources)
    found = torch.autograd.grad(
        [outputs[k] for k in seeds], live, [*seeds.values()], materialize_grads=True
    )
    by_source = dict(zip(map(id, live), found, strict=True))
    return [by_source.get(id(x)) for x in sources]


def watch(function: Function, inputs: Sequence[Tensor], watcher: Watcher) -> Watched:
    showing, buffers = _Showing(watcher), _Buffers()
    leaves = [x.detach().clone().requires_grad_() for x in inputs]
    showing.sources |= {id(x): x for x in leaves}

    def call(
        *contexts: Callable[[], contextlib.AbstractContextManager[Any]],
    ) -> tuple[list[Tensor], list[Tensor]]:
        try:
            with contextlib.ExitStack() as stack:
                for context in contexts:
                    stack.enter_context(context())
                with torch.enable_grad():
                    outputs = function(*(x.clone() for x in leaves))  # It may write into those.
        finally:
            state = buffers.restore()
            for x, old in reversed(showing.before.values()):
                state += [] if torch.equal(x, old) else [x.detach().clone()]
                x.data.copy_(old)  # Autograd does not count this write.
        return outputs, [x for x in state if x.is_floating_point()]

    def unwatched() -> Watched:
        outputs, state = call()
        pullback = functools.partial(_gradients, outputs, sources)
        return Watched(
            outputs=outputs, sources=sources, state=state, pullback=pullback, unwatched=unwatched
        )

    def pullback(cotangents: Mapping[int, Tensor]) -> list[Tensor | None]:
        with _uncompiled(), _Showing(watcher):
            return _gradients(outputs, sources, cotangents)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using `torch.compile.* global hooks")
        hook = functools.partial(register_module_forward_pre_hook, buffers.note)
        outputs, state = call(hook, _uncompiled, lambda: showing)
    sources = [*showing.sources.values()]
    return Watched(
        outputs=outputs,
        sources=sources,
        state=state,
        pullback=pullback,
        is_random=showing.is_random,
        is_compiled=showing.is_compiled,
        unwatched=unwatched,
    )


@contextlib.contextmanager
def hooking_layers(
    model: Any, enter: Callable[[str, str], None], leave: Callable[[Any], None]
) -> Iterator[None]:
    def entering(name: str, module: Any, args: Any) -> None:
        enter(name, type(module).__name__)

    with contextlib.ExitStack() as stack:
        stack.enter_context(_uncompiled())
        # Without oneDNN, a recurrent layer is made of basic ops.
        stack.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
        torch._C._set_mkldnn_enabled(False)
        for name, module in model.named_modules():
            if isinstance(module, torch.jit.ScriptModule):  # It takes no hooks.
                continue
            # The user's own hooks count as a part of their layer.
            before = functools.partial(entering, name)
            stack.enter_context(module.register_forward_pre_hook(before, prepend=True))
            stack.enter_context(module.register_forward_hook(lambda _, args, y: leave(y)))
        yield
