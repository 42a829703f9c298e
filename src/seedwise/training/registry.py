"""Maps each training path to its stepper class."""

from seedwise.training.engine import Engine
from seedwise.training.graphs import GraphStepper
from seedwise.training.steppers import FlatStepper, PlainStepper, Stepper

_STEPPERS: dict[str, type[Stepper]] = {
    "cuda-graphs": GraphStepper,
    "packed-cpu": FlatStepper,
    "eager": FlatStepper,
    "plain": PlainStepper,
}


def stepper_class_for(engine: Engine) -> type[Stepper]:
    return _STEPPERS[engine.path]
