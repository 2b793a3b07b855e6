"""The network under training, with its optimiser, and its checkpoint on disk."""

import copy
import math
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from defnet_deploy.backends.pytorch_device import best_device
from defnet_deploy.errors import DefnetError
from defnet_deploy.files import write_atomically
from defnet_deploy.network.defnet import DEFNet
from defnet_deploy.network.replay import Replayed
from defnet_deploy.network.weights import snapshot
from defnet_deploy.training.loss import segmentation_loss
from defnet_deploy.training.position import Position
from defnet_deploy.training.recipe import Recipe, Schedule
from defnet_deploy.training.soap import Soap

_AGAIN = "start again with --overwrite in place of --resume"


def learning_rate(schedule: Schedule, progress: float) -> float:
    warmth = min(1.0, 0.02 + progress / schedule.warmup) if schedule.warmup else 1.0
    return schedule.learning_rate * warmth * (1 + math.cos(math.pi * min(progress, 1))) / 2


def optimisers_for(network: nn.Module, schedule: Schedule) -> list[Optimizer]:
    if schedule.optimiser == "adamw":
        return [AdamW(network.parameters(), weight_decay=schedule.weight_decay, fused=True)]
    kernels = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in network.parameters() if parameter.ndim == 1]
    return [Soap(kernels, schedule.weight_decay), AdamW(vectors, weight_decay=schedule.weight_decay, fused=True)]


class Learner:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.device = best_device()
        on_gpu = self.device.type == "cuda"
        torch.backends.cudnn.benchmark = on_gpu
        torch.manual_seed(recipe.seed)
        network = DEFNet(
            recipe.architecture, len(recipe.inputs), len(recipe.kind.outputs), recipe.preprocessing.is_colour
        )
        self.network: DEFNet = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.candidate: DEFNet = copy.deepcopy(self.network) if recipe.schedule.averaging else self.network
        """What is validated: the running average, if there is one."""
        self.best: dict[str, Tensor] = {}
        self.optimisers = optimisers_for(self.network, recipe.schedule)
        has_bf16 = not on_gpu or torch.cuda.is_bf16_supported(including_emulation=False)
        half, is_mixed = torch.bfloat16 if has_bf16 else torch.float16, on_gpu or recipe.schedule.bfloat16
        self.autocast = torch.autocast(self.device.type, half, enabled=is_mixed, cache_enabled=False)
        self.scaler = torch.amp.GradScaler(enabled=on_gpu and not has_bf16)
        self._batch = torch.empty(0)
        self._backpropagate = Replayed(self._find_gradients, self.device)

    def start_from(self, network: DEFNet) -> None:
        for own in (self.network, self.candidate):
            own.load_state_dict(network.state_dict())
        self.keep_candidate()

    def learn(self, batch: Tensor, step: int, progress: float) -> Tensor:
        """One step. Returns the loss on the device, so that a GPU need not wait for the host."""
        if self._batch.shape != batch.shape:
            self._batch = torch.empty_like(batch, device=self.device)
        self._batch.copy_(batch, non_blocking=True)
        loss = self._backpropagate().clone()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(self.recipe.schedule, progress)
            self.scaler.step(optimiser)
        self.scaler.update()
        if self.candidate is not self.network:
            self._average(min(self.recipe.schedule.averaging, step / (step + 10)))
        return loss

    def _find_gradients(self) -> Tensor:
        inputs = len(self.recipe.inputs)
        with self.autocast:
            answers = self.network.answers(self._batch[:, :inputs].float())
        loss = segmentation_loss(answers, self._batch[:, inputs:], self.recipe.loss)
        self.network.zero_grad()
        self.scaler.scale(loss).backward()
        return loss.detach()

    @torch.no_grad()
    def _average(self, decay: float) -> None:
        torch._foreach_lerp_(*self._averaged_and_current, 1 - decay)

    @cached_property
    def _averaged_and_current(self) -> tuple[list[Tensor], list[Tensor]]:
        averaged, current = (
            [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
            for network in (self.candidate, self.network)
        )
        return averaged, current

    def keep_candidate(self) -> None:
        self.best = snapshot(self.candidate.state_dict())

    def save(self, path: Path, position: Position) -> None:
        groups = {"network": self.network.state_dict(), "candidate": self.candidate.state_dict(), "best": self.best}
        for number, optimiser in enumerate(self.optimisers):
            groups |= {f"{number}.{index}": state for index, state in optimiser.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": value for group, state in groups.items() for name, value in state.items()}
        metadata = {"position": msgspec.json.encode(position).decode()}
        write_atomically(path, safetensors.torch.save(snapshot(tensors), metadata))

    def restore(self, path: Path, like: Position) -> Position:
        """Refuses a run with another recipe or other photos than `like`."""
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(path, "pt") as file:
                position = msgspec.json.decode(file.metadata()["position"], type=Position)
                for key in file.keys():  # noqa: SIM118
                    group, name = key.split("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except safetensors.SafetensorError:
            raise DefnetError(f"{path} is damaged; {_AGAIN}") from None
        except msgspec.ValidationError:
            raise DefnetError(f"{path} is from another release of defnet; {_AGAIN}") from None
        if (position.recipe, position.photos, position.start) != (like.recipe, like.photos, like.start):
            raise DefnetError(
                f"the unfinished run used another recipe, --from, --lesions or photos; give those, or {_AGAIN}"
            )

        self.network.load_state_dict(groups.pop("network"))
        self.candidate.load_state_dict(groups.pop("candidate"))
        self.best = groups.pop("best", {})
        for number, optimiser in enumerate(self.optimisers):
            state = {
                index: {name: _laid_out_like(parameter, value) for name, value in groups[f"{number}.{index}"].items()}
                for index, parameter in enumerate(optimiser.param_groups[0]["params"])
            }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return position


def _laid_out_like(parameter: Tensor, value: Tensor) -> Tensor:
    """Fused AdamW walks memory, so each of its moments needs its parameter's channels-last layout back."""
    return torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
