"""Holds every runtime and precision to the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import msgspec

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.probe import check_probe
from defnet_deploy.backends.runtimes import RUNTIMES, TENSORRT
from defnet_deploy.backends.selection import create_backend
from defnet_deploy.errors import BackendFault, DefnetError, FormatError
from defnet_deploy.export.parity import FP32_ERROR, Parity, Reference
from defnet_deploy.hardware import has_gpu
from defnet_deploy.model.precisions import INT8, PRECISIONS, Precision
from defnet_deploy.model.profile import Tolerances


@dataclass(frozen=True)
class Verdict:
    backend: str
    precision: str
    passed: bool | None
    """This is None where the backend cannot run."""
    device: str = ""
    on_gpu: bool = False
    parity: Parity | None = None
    note: str = ""


@dataclass(frozen=True)
class Verification:
    verdicts: list[Verdict]
    tolerances: Tolerances
    """The values that were in force."""

    @property
    def has_failure(self) -> bool:
        return any(verdict.passed is False for verdict in self.verdicts)

    @property
    def missing_proof(self) -> str:
        """Why it would prove too little, even without a failure."""
        if has_gpu() and not any(verdict.passed and verdict.on_gpu for verdict in self.verdicts):
            return "this machine has a GPU, and no backend passed on it"
        unasked = [verdict for verdict in self.verdicts if verdict.precision != INT8.name]
        could_be_default = any(verdict.backend == TENSORRT.name for verdict in unasked)  # not with an INT8 --engine
        if has_gpu() and could_be_default and not any(verdict.passed and verdict.on_gpu for verdict in unasked):
            return "only INT8 passed on the GPU, and that is never a default; give --precision int8 to prove it alone"
        if all(verdict.passed is None for verdict in self.verdicts):
            return "no backend but the reference could run, so nothing was compared"
        return ""


def verify(
    reference: Reference, precisions: Sequence[Precision], tolerances: Tolerances, engine: PathLike[str] | None = None
) -> Verification:
    verdicts = []
    for runtime in reversed(RUNTIMES.values()):
        for precision in reference.model.precisions_for(precisions):
            options = replace(reference.options, backend=runtime.name, precision=precision.name)
            # Against itself, the reference would pass whatever it computed.
            if precision in runtime.precisions and options != reference.options:
                options = replace(options, engine=engine if runtime == TENSORRT else None)
                verdicts.append(_judge(reference, options, precision, tolerances))
    if engine and any(each.backend == TENSORRT.name and each.device for each in verdicts):
        # An engine has one precision, so it rightly failed to open in the other.
        verdicts = [each for each in verdicts if each.backend != TENSORRT.name or each.device]
    exact = (each.parity for each in verdicts if each.parity and PRECISIONS[each.precision].held_to == "probabilities")
    limit = max((reference.error_limit(parity, tolerances) for parity in exact), default=FP32_ERROR)
    return Verification(verdicts, msgspec.structs.replace(tolerances, fp32_error=limit))


def _judge(reference: Reference, options: Options, precision: Precision, tolerances: Tolerances) -> Verdict:
    model, not_run = reference.model, Verdict(options.backend, precision.name, None)
    try:
        backend = create_backend(model, options)
    except DefnetError as error:
        is_unexported = precision.export_flag and not model.graph_path(precision).exists()
        is_broken = isinstance(error, BackendFault | FormatError) and not is_unexported
        return replace(not_run, passed=False if is_broken or options.engine else None, note=str(error))

    verdict = replace(not_run, passed=False, device=backend.device, on_gpu=backend.on_gpu)
    try:
        check_probe(model, backend)
    except DefnetError as error:
        if not isinstance(error, BackendFault | FormatError):  # Some missing libraries show only at the first run.
            backend.close()
            return replace(not_run, note=str(error))
        verdict = replace(verdict, note=str(error))
    try:
        parity = reference.compare(backend)
    except DefnetError as error:
        return replace(verdict, note=str(error))
    return replace(verdict, passed=reference.accepts(parity, precision, tolerances) and not verdict.note, parity=parity)
