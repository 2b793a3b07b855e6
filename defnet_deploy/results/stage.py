"""A stage is one step of a photo's work, and an evaluator runs each stage that is asked for, once."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Generic, TypeVar

from defnet_deploy.files import sha256

Value = TypeVar("Value", covariant=True)


class Stage(Generic[Value]):
    """A function, and all that its value depends on. The value must be made again exactly when the fingerprint changes.

    Each of `inputs` is another stage or a plain setting, and is passed to `run`. The fingerprint covers them, the name
    and the version, but not the photo: a record holds that.
    """

    __slots__ = ("fingerprint", "inputs", "name", "run")

    def __init__(self, name: str, version: int, inputs: tuple[object, ...], run: Callable[..., Value]) -> None:
        self.name, self.inputs, self.run = name, inputs, run
        parts = [each.fingerprint if isinstance(each, Stage) else each for each in inputs]
        self.fingerprint: str = sha256(repr((name, version, parts)).encode())[:12]

    @classmethod
    def supplied(cls, name: str) -> "Stage[Any]":
        """A stage that cannot run, and whose value each evaluator is given."""
        return cls(name, 0, (), NotImplemented)


def needed_for(stages: Iterable[Stage[Any]], supplied: Collection[Stage[Any]] = ()) -> set[Stage[Any]]:
    """These stages, and all that would run before them."""
    needed, pending = set[Stage[Any]](), list(stages)
    while pending:
        if (stage := pending.pop()) not in needed:
            needed.add(stage)
            if stage not in supplied:
                pending += (each for each in stage.inputs if isinstance(each, Stage))
    return needed


class Evaluator:
    """The values of one photo's stages, by fingerprint. After an edit, only what follows from it runs again."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._sources: dict[str, Callable[[], Any]] = {}

    def supply(self, stage: Stage[Value], source: Callable[[], Value]) -> None:
        """Has the stage's value taken from `source`, if it is needed."""
        self._sources[stage.fingerprint] = source

    def __getitem__(self, stage: Stage[Value]) -> Value:
        if stage.fingerprint not in self._values:
            if source := self._sources.get(stage.fingerprint):
                self._values[stage.fingerprint] = source()
            else:
                inputs = [self[each] if isinstance(each, Stage) else each for each in stage.inputs]
                self._values[stage.fingerprint] = stage.run(*inputs)
        value: Value = self._values[stage.fingerprint]
        return value

    def keep_only(self, stages: Iterable[Stage[Any]]) -> None:
        """Forgets every source, and the values of all other stages."""
        kept = {stage.fingerprint for stage in stages}
        self._values, self._sources = {name: each for name, each in self._values.items() if name in kept}, {}
