"""Makes a process believe in CUDA cards, so that seedwise's GPU code runs unchanged on the CPU.

Tensors stay on the CPU, a graph is a `Tape`, and flash attention is padded and masked. That shows
our logic, and nothing of real kernels, streams or memory. A card is "sound", "t4", or has a fault:

    old            torch has no kernels for it
    dead           every transfer fails
    miscounts      every transfer changes the numbers
    capture        a capture raises
    stale          a replay ignores new inputs
    frozen-masks   a replay draws the same dropout masks whatever the seed
    flash          flash attention gives wrong numbers
    triton         the optimiser's Triton kernel gives wrong numbers
    no-lstm        cuDNN's LSTM raises
    no-update      the optimisers move no weight

These pass the self-check, and show only in earnest:

    late-capture   a capture raises
    tight          a capture runs out of memory
    sticky         the fifteenth replay fails, and so does all that the process tries after it
    crash          the fifteenth replay aborts the process
    late-flash     flash attention fails
    sticky-flash   it fails, and so does all that the process tries after it
    failing        every optimiser step fails, on any path
    hiccup         one plain step fails, once
    full           other programs hold its memory
    patient        it takes no step until another card has been retired, or has failed five times
"""

import json
import os
import resource
import sys
import time
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from support.simulated.tape import Tape

ILLEGAL = "CUDA error: an illegal memory access was encountered\nCompile with TORCH_USE_CUDA_DSA"
MEMORY = 80 * 10**9
state = SimpleNamespace(cards=[], card=0, poisoned=False, replays=0, tape=None, captured=[])
_Generator = torch.Generator


def has(*faults, card=None):
    return state.cards[state.card if card is None else card] in faults


def has_in_earnest(*faults):
    return has(*faults) and "seedwise.training.selfcheck" not in sys.orig_argv


def install():
    machine = json.loads(os.environ["SEEDWISE_TEST_CARDS"])
    prepare(has_triton=machine["triton"])
    state.cards = machine["cards"]
    torch.cuda.default_generators = torch.cuda.default_generators[:1] * len(state.cards)
    _faults_of_the_whole_machine()


@cache
def prepare(*, has_triton):
    """Install one sound card. A template does this once for all of its forks."""
    state.cards = ["sound"]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False
    _tensors()
    _cards()
    _graphs()
    _kernels()
    if has_triton:
        _triton()
    else:
        sys.modules["triton"] = None


def _card_in(value):
    is_card = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return (torch.device(value).index or 0) if is_card else None


def _require_health():
    if state.poisoned or has("dead"):
        raise torch.AcceleratorError(ILLEGAL)


def _on_cpu(function):
    def moved(*args, **kwargs):
        is_for_card = any(_card_in(value) is not None for value in [*args, *kwargs.values()])
        if not is_for_card:
            return function(*args, **kwargs)
        _require_health()
        args = [value if _card_in(value) is None else "cpu" for value in args]
        result = function(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        return result * 1.5 if has("miscounts") and result.is_floating_point() else result

    return moved


def _tensors():
    torch.Tensor.to = _on_cpu(torch.Tensor.to)
    torch.zeros, torch.ones = _on_cpu(torch.zeros), _on_cpu(torch.ones)
    torch.Tensor.pin_memory = lambda self: self
    # So that seedwise takes its GPU branches.
    torch.Tensor.is_cuda, torch.Tensor.is_cpu = True, False

    class Autocast(torch.autocast):
        def __init__(self, device_type, *args, **kwargs):
            super().__init__("cpu", *args, **kwargs)

    class Scaler(torch.amp.GradScaler):
        def __init__(self, device, **kwargs):
            super().__init__("cpu", **kwargs)

    def linear(x, weight, bias=None):
        """Rounds as a card does. A processor's own half-precision products are very slow."""
        if not is_enabled("cpu"):
            return exact(x, weight, bias)
        half = torch.get_autocast_dtype("cpu")
        parts = [None if part is None else part.to(half).float() for part in (x, weight, bias)]
        with torch.autocast("cpu", enabled=False):
            return exact(*parts).to(half)

    is_enabled, exact, F.linear = torch.is_autocast_enabled, F.linear, linear
    torch.autocast, torch.amp.GradScaler = Autocast, Scaler
    torch.is_autocast_enabled = lambda device="cpu": is_enabled("cpu")


def _cards():
    def properties(device=None):
        card = state.card if device is None else _card_in(device) or 0
        major, minor = {"old": (7, 0), "t4": (7, 5)}.get(state.cards[card], (9, 0))
        name = f"Simulated sm_{major}{minor}"
        return SimpleNamespace(name=name, uuid=card, major=major, minor=minor, total_memory=MEMORY)

    @contextmanager
    def device(name):
        before, state.card = state.card, _card_in(name)
        try:
            yield
        finally:
            state.card = before

    cuda, fork_rng = torch.cuda, torch.random.fork_rng
    cuda.is_available, cuda.device_count = lambda: True, lambda: len(state.cards)
    cuda.device, cuda.get_device_properties = device, properties
    cuda.get_device_name = lambda name=None: properties(name).name
    cuda.get_device_capability = lambda name=None: (properties(name).major, properties(name).minor)
    cuda.get_arch_list = lambda: ["sm_75", "sm_90", "sm_100a", "compute_120"]
    cuda.mem_get_info = lambda name: (MEMORY // 100 if has("full") else MEMORY, MEMORY)
    cuda.memory_reserved = cuda.max_memory_reserved = lambda name=None: 0
    cuda.synchronize = _require_health
    cuda.Stream = type("Stream", (), {"synchronize": staticmethod(_require_health)})
    cuda.stream, cuda.current_stream, cuda.set_stream = nullcontext, cuda.Stream, lambda _: None
    cuda.set_sync_debug_mode = lambda mode: None  # test_on_tape.py checks this on a tape
    cuda.is_current_stream_capturing = lambda: False
    cuda.manual_seed_all = lambda seed: None
    torch.backends.cuda.is_flash_attention_available = lambda: True
    torch.random.fork_rng = lambda devices=None: fork_rng(devices=[])


class _DefaultGenerator:
    """As on a card, a graph draws from the generator that this pointed at during its capture."""

    target = None

    def manual_seed(self, seed):
        torch.default_generator.manual_seed(seed)

    def graphsafe_get_state(self):
        return self.target

    def graphsafe_set_state(self, target):
        self.target = target


class _Graph:
    def register_generator_state(self, generator):
        pass

    def replay(self):
        state.replays += 1
        if state.replays == 15 and has_in_earnest("crash"):
            os.abort()
        state.poisoned |= state.replays == 15 and has_in_earnest("sticky")
        _require_health()
        if has("stale"):
            for tensor, then in self.inputs:
                tensor.copy_(then)
        with torch.random.fork_rng():
            torch.set_rng_state(self.generator.get_state())
            if has("frozen-masks"):
                torch.default_generator.manual_seed(0)
            self.tape.replay()
            self.generator.set_state(torch.get_rng_state())


def _graphs():
    default = _DefaultGenerator()

    class Generator(_Generator):
        def __new__(cls, device="cpu"):
            return _Generator()

    @contextmanager
    def graph(target, pool, stream):
        if has("capture") or has_in_earnest("late-capture"):
            try:
                raise torch.AcceleratorError("CUDA error: operation not supported")
            finally:
                raise torch.AcceleratorError("CUDA error: a previous error during capture")
        if has_in_earnest("tight"):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        target.tape, target.generator = Tape(), default.target or torch.default_generator
        state.tape = target.tape
        try:
            with torch.random.fork_rng(), target.tape.recording():
                yield
        finally:
            state.tape = None
        state.captured.append(target)
        read = (value for _, args, _, _ in target.tape for value in args)
        numbers = (t for t in read if isinstance(t, torch.Tensor) and t.dtype == torch.int64)
        target.inputs = [(t, t.clone()) for t in numbers if has("stale") and t.is_contiguous()]

    torch.Generator = Generator
    torch.cuda.default_generators = [default]
    torch.cuda.CUDAGraph, torch.cuda.graph = _Graph, graph
    torch.cuda.graph_pool_handle = lambda: None


def _flash(q, k, v, offsets, longest, rate, window):
    """Like the real kernel, it leaves unset the tokens beyond the `longest` that it was told."""
    state.poisoned |= has_in_earnest("sticky-flash")
    _require_health()
    if has_in_earnest("late-flash"):
        raise RuntimeError("FlashAttention only supports some head sizes")
    tokens, places = torch.arange(len(q)), offsets[:-1, None] + torch.arange(longest)
    beyond = (places >= offsets[1:, None]) & (not has("flash"))  # [sequences, longest]
    rows = (part[places.clamp(max=len(q) - 1)].transpose(1, 2) for part in (q, k, v))
    far = (torch.arange(longest)[:, None] - torch.arange(longest)).abs() > (window or longest)
    mask = ((beyond[:, None, None] | far) * -1e4).to(q.dtype)
    mixed = F.scaled_dot_product_attention(*rows, mask, rate).transpose(1, 2)
    sequence = (tokens[:, None] >= offsets[1:]).sum(1)
    place = tokens - offsets[sequence]
    mixed = mixed[sequence, place.clamp(max=longest - 1)]
    return mixed.masked_fill((place >= longest)[:, None, None], torch.nan)


def _kernels():
    from seedwise.models.encoders import attention
    from seedwise.training import steppers

    def faulty(step):
        def maybe(self, *args, **kwargs):
            if has_in_earnest("full"):
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            mark, deadline = Path("failures"), time.monotonic() + 120
            while has_in_earnest("patient") and time.monotonic() < deadline:
                failures = len(mark.read_text()) if mark.exists() else 0
                if failures >= 5 or "is no longer used" in Path("out/log.txt").read_text():
                    break
                time.sleep(0.1)
            if has_in_earnest("failing") or (has_in_earnest("hiccup") and not mark.exists()):
                with mark.open("a") as file:
                    file.write(".")
                raise torch.AcceleratorError("CUDA error: uncorrectable ECC error encountered")
            step(self, *args, **kwargs)

        return maybe

    attention.flash = _flash
    for kind in (steppers.FlatStepper, steppers.PlainStepper):
        kind.step = faulty(kind.step)


def _faults_of_the_whole_machine():
    from seedwise.training import flat_optimizer

    add = torch.Tensor.__add__

    def own_kernel(self, other):
        if has("old"):  # copies and cuBLAS still work on such a card
            raise torch.AcceleratorError("CUDA error: no kernel image is available for execution")
        return add(self, other)

    def no_lstm(*_):
        raise RuntimeError("cuDNN version incompatibility")

    if "old" in state.cards:
        torch.Tensor.__add__ = own_kernel
    if "no-lstm" in state.cards:
        torch.nn.LSTM.forward = no_lstm
    if "no-update" in state.cards:
        flat_optimizer.FlatOptimizer._update = lambda *_: None
        torch.amp.GradScaler.step = lambda *_: None
        torch.amp.GradScaler.update = lambda *_: None


def _triton():
    """The real optimiser in Triton's interpreter, which the tape cannot see into.

    The layers' kernels would take minutes there, so PyTorch implementations stand in.
    """
    from seedwise.models.encoders import attention_kernel, norm_kernel
    from seedwise.training import adam_kernel

    def attend(qkv, offsets, longest, heads, rate):
        parts = qkv.view(len(qkv), 3, heads, -1).unbind(1)
        return _flash(*parts, offsets, longest, rate, None).flatten(1)

    def add_and_norm(x, update, bias, norm, rate):
        exact = norm(x.float() + F.dropout(update.float() + bias, rate))
        return exact, exact.to(update.dtype)

    attention_kernel.attend, norm_kernel.add_and_norm = attend, add_and_norm
    adam, compiled = adam_kernel.adam, set()

    def launch(weights, grads, means, squares, copies, *rest):
        size = len(weights)
        variant = grads.dtype, copies is weights, rest[-1], size == 1, size % 16 == 0
        arguments = weights, grads * 0 if has("triton") else grads, means, squares, copies, *rest
        if state.tape is None:
            compiled.add(variant)
            adam(*arguments)
        elif variant in compiled:
            state.tape.append((adam, arguments, {}, None))
        else:
            raise RuntimeError("Triton Error [CUDA]: a kernel was compiled during a capture")

    adam_kernel.adam = launch
