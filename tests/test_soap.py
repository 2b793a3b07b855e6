import pytest
import torch
from torch.nn import functional as F

from defnet_deploy.training.soap import Soap


def remaining_error(create_optimiser, shape, shared, steps=500):
    """Recover a kernel from inputs that have much in common if `shared` is large, as neighbouring pixels do."""
    torch.manual_seed(0)
    truth = torch.randn(shape) / 4
    kernel = torch.zeros(shape).to(memory_format=torch.channels_last).requires_grad_()
    optimiser = create_optimiser([kernel], weight_decay=0.0)
    for step in range(steps):
        inputs = shared * torch.randn(64, 1, 1, 1) + torch.randn(64, *shape[1:])
        optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / steps)
        optimiser.zero_grad()
        F.conv2d(inputs, kernel - truth).square().mean().backward()
        optimiser.step()
    return float((kernel.detach() - truth).norm() / truth.norm())


def test_correlated_inputs_slow_adam_but_not_soap():
    soap, adam = (remaining_error(optimiser, (8, 8, 3, 3), shared=20) for optimiser in (Soap, torch.optim.AdamW))
    assert soap < 0.05 * adam


@pytest.mark.parametrize("shape", [(4, 1100, 1, 1), (1100, 4, 1, 1)])
def test_a_long_axis_learns_without_a_square_matrix(shape):
    optimisers = []

    def create(*arguments, **options):
        optimisers.append(Soap(*arguments, **options))
        return optimisers[0]

    assert remaining_error(create, shape, shared=0) < 0.1
    (state,) = optimisers[0].state.values()
    assert max(value.numel() for value in state.values()) == 4 * 1100


def test_no_step_is_larger_than_the_learning_rate():
    """Gradients of low rank that change direction make the early bases turn the most."""
    torch.manual_seed(0)
    kernel = torch.zeros(16, 16, 3, 3, requires_grad=True)
    optimiser = Soap([kernel], weight_decay=0.0)
    optimiser.param_groups[0]["lr"] = 1.0
    for _ in range(40):
        kernel.data.zero_()
        kernel.grad = (torch.randn(16, 2) @ torch.randn(2, 144)).view(kernel.shape)
        optimiser.step()
        assert kernel.detach().square().mean().sqrt() < 1.01


def test_a_kernel_without_gradient_signal_only_decays():
    kernel = torch.ones(4, 4, 3, 3, requires_grad=True)
    optimiser = Soap([kernel], weight_decay=0.5)
    optimiser.param_groups[0]["lr"] = 0.2
    kernel.grad = torch.zeros_like(kernel)
    optimiser.step()
    torch.testing.assert_close(kernel, torch.full_like(kernel, 0.9))
