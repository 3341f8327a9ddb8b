"""A C function as a Python callable that runs on the CPU, OpenCL or CUDA."""

from __future__ import annotations

import inspect
import keyword
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from nomp.annotations.language.checking import check_annotations
from nomp.frontend.function import Callee, read_callable
from nomp.frontend.interface import Shape
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.kernels.launch import Backend, Settings
from nomp.runtime import cache, settings
from nomp.runtime.python import environment, forking, strides
from nomp.runtime.python.arguments import STRIDED, ArrayParameter, Extent
from nomp.runtime.python.base import Executor, KernelError, Operand, UnfitDevice, worded, wording
from nomp.runtime.python.choosing import Chooser, checked
from nomp.runtime.python.launching import DeviceKernel, Prepared
from nomp.runtime.python.placing import Placement, placements
from nomp.runtime.python.repeats import REALS, Likeness, Repeat, likeness_of
from nomp.runtime.python.shapes import OMITTED, Sizes
from nomp.runtime.python.store import Store
from nomp.runtime.python.values import packer, unpacker

if TYPE_CHECKING:
    import loopy

    from nomp.runtime.python.loopy_function import LoopyKernel

__all__ = ["Kernel", "KernelError", "kernel"]

_REMEMBERED_LAUNCHES = 512
_NULL: Operand = (None, 0)
_DEVICES = ("opencl", "cuda")
# A call's likeness, each parameter's place among its values, and those values.
_Repeatable = tuple[Likeness, Sequence[int], Sequence[Any]]
_State = tuple[Callee, Backend | None, Settings]


@overload
def kernel(source: str, backend: Backend | None = None) -> Kernel: ...
@overload
def kernel(source: loopy.TranslationUnit, backend: Backend | None = None) -> LoopyKernel: ...
def kernel(source: str | loopy.TranslationUnit, backend: Backend | None = None) -> Kernel | LoopyKernel:
    """Make a kernel of the last C function in `source`, with any before it as helpers, or of a loopy kernel.

    Without a `backend`, device arrays run where they are, and NumPy arrays on `NOMP_BACKEND` or else on the
    best device present. Raises `KernelError` if the function cannot be a kernel.
    """
    if isinstance(source, str):
        return Kernel(source, backend)
    if not isinstance(source, getattr(sys.modules.get("loopy"), "TranslationUnit", ())):
        raise TypeError(f"a kernel is C text or a loopy TranslationUnit, not {type(source).__name__}")
    from nomp.runtime.python.loopy_function import LoopyKernel

    return LoopyKernel(source, backend and checked(backend))


def _spelt(name: str, names: Sequence[str]) -> str:
    """As Python can write it: `lambda` is `lambda_`, and `a$b` is `a_b`."""
    spelling = name.replace("$", "_")
    while keyword.iskeyword(spelling) or (spelling != name and spelling in names):
        spelling += "_"
    return spelling


class Kernel:
    """Call it with the C function's arguments, by position or by name. Shapes give the sizes left out."""

    def __init__(self, source: str | ir.Kernel, backend: Backend | None = None) -> None:
        with forking.LOCK, wording():
            cache.provide_user_caches()
            is_text = isinstance(source, str)
            callee = (
                read_callable(source)
                if isinstance(source, str)
                else Callee(source, (Shape(),) * len(source.params))
            )
            found = settings.current(annotated=bool(callee.kernel.annotations))
            if is_text and not environment.number("NOMP_CACHE_FROZEN", 0):
                for each in check_annotations(callee.kernel):
                    if each.severity == "error":
                        raise KernelError(render(each))
            self._set_up(callee, Chooser(backend and checked(backend)), found)

    def __getstate__(self) -> _State:
        """What was read, rather than the text, since another process may not find its headers and domains."""
        return self._callee, self._chooser.backend, self._settings

    def __setstate__(self, state: _State) -> None:
        callee, backend, found = state
        with forking.LOCK, wording():
            cache.provide_user_caches()
            self._set_up(callee, Chooser(backend), found)

    def _set_up(self, callee: Callee, chooser: Chooser, found: Settings) -> None:
        self._callee, self._chooser, self._settings = callee, chooser, found
        self._kernel, count = self._callee.kernel, len(self._callee.shapes)
        self._store = Store(self._kernel)
        self._signature = self._store.signature()
        params = list(enumerate(zip(self._kernel.params, self._signature.parameters, strict=True)))[:count]
        self._names = [each.label for _, (_, each) in params]
        self._scalars = [(k, packer(param)) for k, (param, _) in params if param.residence == "value"]
        self._deciding = [
            k for k, (_, each) in params if each.residence == "value" and (each.integer or each.jit)
        ]
        self._arrays = [
            (k, ArrayParameter(param, written=each.written))
            for k, (param, each) in params
            if param.residence != "value"
        ]
        self._unpack = unpacker(self._kernel.params[-1]) if len(self._kernel.params) > count else None
        self._programs: dict[Executor, DeviceKernel] = {}
        self._launches: dict[tuple[Any, ...], tuple[Prepared, Sequence[Placement | None]]] = {}
        self._repeats: dict[Likeness, Repeat] = {}
        self._following: dict[tuple[tuple[int, int], ...], Kernel] = {}
        self._latest: Prepared | None = None
        self._was_on_cpu = False
        self.name = self.__name__ = self._kernel.name
        spelt = [_spelt(name, self._names) for name in self._names]
        self._sizes = Sizes([each.var for each in self._kernel.params], spelt, self._callee.shapes)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in spelt])

    def __repr__(self) -> str:
        return f"<nomp kernel {self.name}{self.__signature__}>"

    @property
    def source(self) -> str:
        """The generated code of the latest call, or before any, of a call with large separate arrays."""
        if self._latest:
            return self._latest.source
        from nomp.codegen import pipeline, preview

        with forking.LOCK, wording():
            launch = preview.imagined_launch(self._kernel, self._chooser.default(), {}, self._settings)
            return pipeline.compile_variant(self._kernel, launch).variant.source

    @property
    def loopy(self) -> loopy.TranslationUnit:
        """The loop nest as a `transform` script receives it."""
        from nomp.annotations.loopy.export import to_loopy
        from nomp.kernels.passes.normalise import normalise

        with forking.LOCK, wording():
            return to_loopy(normalise(self._kernel), self._chooser.default())

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        try:
            with forking.LOCK:
                values = (*arguments, *named.values()) if named else arguments
                likeness = likeness_of(values, named) if self._was_on_cpu else None
                if likeness and (repeat := self._repeats.get(likeness)):
                    self._latest = repeat.prepared
                    return repeat.run(values)
                sources = self._sizes.sources(len(arguments), named)
                given = list(map((*values, OMITTED).__getitem__, sources))
                return self._call(given, (likeness, sources, values) if likeness else None)
        except Exception as error:  # not `wording`, which would cost each call a microsecond
            failure = worded(error)
            raise failure from failure.__cause__

    def _call(self, arguments: list[Any], repeatable: _Repeatable | None = None) -> Any:
        operands: list[Any] = [None] * len(arguments)
        extents: list[Extent] = []
        arrays: dict[int, Any] = {}
        on_device: list[Any] = []
        home, views = "", []
        for k, parameter in self._arrays:
            extent, array = parameter.locate(arguments[k])
            extents.append(extent)
            arrays[k] = array
            if (place := extent[0]) in _DEVICES:
                if place != (home or self._chooser.backend or place):
                    problem = f"is on {place}, but the kernel runs on {home or self._chooser.backend}"
                    raise TypeError(f"argument `{parameter.name}` {problem}")
                home = place
                on_device.append(array)
                operands[k] = (array.base_data if home == "opencl" else None, extent[2])
            elif extent is STRIDED:
                views.append(k)
            else:
                operands[k] = (None, extent[2]) if extent[3] else _NULL
        if self._sizes.arrays:
            self._sizes.complete(arguments, arrays)
        for k, pack in self._scalars:
            operands[k] = pack(arguments[k])
        if views:
            return self._call_with_views(arguments, arrays, set(views))
        executor = self._chooser.executor(home, on_device, extents)
        executor.begin(on_device)
        try:
            key = (executor, forking.generation, *map(operands.__getitem__, self._deciding), *extents)
            seen = self._launches.get(key)
            prepared, places = seen or self._prepare(key, executor, operands, extents)
            self._latest, self._was_on_cpu = prepared, executor.device.backend == "cpu"
            if self._unpack:
                operands.append((self._programs[executor].returned, 0))
            if repeatable and seen and self._was_on_cpu and prepared.can_be_bound:
                self._remember(repeatable, prepared, operands)
            if places:
                self._run_with_copies(executor, prepared, places, arrays, operands)
            else:
                prepared.run(operands)
            if not self._unpack:
                return None
            content = bytearray(self._signature.parameters[-1].size)
            executor.read(memoryview(content), *operands[-1])
            return self._unpack(content)
        except UnfitDevice as error:
            if not self._chooser.fall_back(home, error):
                raise
        finally:
            executor.end(on_device)
        return self._call(arguments)

    def _remember(self, repeatable: _Repeatable, prepared: Prepared, operands: list[Any]) -> None:
        """A likeness lacks the values of reals and of arrays, so the launch must depend on none of them."""
        likeness, sources, values = repeatable
        inputs = {
            k: (sources[k], pack)
            for k, pack in self._scalars
            if sources[k] >= 0 and type(values[sources[k]]) in (*REALS, np.ndarray)
        }
        if inputs.keys() & self._deciding:
            return
        if len(self._repeats) > _REMEMBERED_LAUNCHES:
            self._repeats.clear()
        result = self._unpack and (self._unpack, self._signature.parameters[-1].size)
        self._repeats[likeness] = Repeat(prepared, operands, inputs, result)

    def _call_with_views(self, arguments: list[Any], arrays: Mapping[int, Any], views: set[int]) -> Any:
        on_host = {k: each for k, each in arrays.items() if isinstance(each, np.ndarray) and each.size}
        parameters = dict(self._arrays)
        written = {k for k, each in parameters.items() if each.written}
        staying = sorted(strides.entangled(on_host, views, written))
        moving = {k: strides.identity(on_host[k]) for k in views.difference(staying)}
        alignment = max(each.alignment for each in parameters.values())
        distinct = {identity: on_host[k] for k, identity in moving.items()}
        copies = {identity: strides.copied(view, alignment) for identity, view in distinct.items()}
        for k, identity in moving.items():
            arguments[k] = copies[identity]
        for k in staying:
            arguments[k], layout = strides.spanned(parameters[k], on_host[k])
            arguments += layout
        callee = self._for_views({k: on_host[k].ndim for k in staying}) if staying else self
        value = callee._call(arguments)
        self._latest = callee._latest
        for k in written & moving.keys():
            on_host[k][...] = arguments[k]
        return value

    def _for_views(self, ranks: Mapping[int, int]) -> Kernel:
        if (key := tuple(ranks.items())) not in self._following:
            changed = strides.following(self._kernel, ranks, len(self._names))
            callee = Callee(changed, (Shape(),) * (len(changed.params) - bool(self._unpack)))
            other = Kernel.__new__(Kernel)
            other._set_up(callee, self._chooser, self._settings)
            self._following[key] = other
        return self._following[key]

    def _prepare(
        self, key: tuple[Any, ...], executor: Executor, operands: list[Any], extents: Sequence[Extent]
    ) -> tuple[Prepared, Sequence[Placement | None]]:
        """The placements come back only if some array must be copied."""
        if len(self._launches) > _REMEMBERED_LAUNCHES:
            self._launches.clear()
        places = placements(extents)
        alike = (*key[: len(key) - len(extents)], places)
        if alike not in self._launches:
            if executor not in self._programs:
                self._programs[executor] = DeviceKernel(
                    self._kernel, self._signature, self._store, self._settings, executor
                )
            arrays = {k: place for (k, _), place in zip(self._arrays, places, strict=True)}
            if self._unpack:
                size = self._signature.parameters[-1].size
                arrays[len(self._names)] = Placement(len(places), 0, size, size, on_host=False)
            prepared = self._programs[executor].prepare({k: operands[k] for k in self._deciding}, arrays)
            copies = executor.device.backend != "cpu" and any(place and place.on_host for place in places)
            self._launches[alike] = prepared, places if copies else ()
        self._launches[key] = self._launches[alike]
        return self._launches[key]

    def _run_with_copies(
        self,
        executor: Executor,
        prepared: Prepared,
        places: Sequence[Placement | None],
        arrays: Mapping[int, Any],
        operands: list[Any],
    ) -> None:
        """Arrays that overlap on the host share one buffer, and so overlap on the device too."""
        buffers: dict[int, Any] = {}
        outputs = []
        for (k, parameter), place in zip(self._arrays, places, strict=True):
            if place and place.on_host:
                if place.cluster not in buffers:
                    buffers[place.cluster] = executor.allocate(place.skew + place.cluster_size)
                operands[k] = memory, offset = buffers[place.cluster], place.skew + place.offset
                host = arrays[k].reshape(-1).view(np.uint8).data
                executor.write(memory, offset, host)
                outputs += [(host, memory, offset)] * parameter.written
        prepared.run(operands)
        for output in outputs:
            executor.read(*output)
