"""A plugin file with optimizers that need a closure or the parameters' names."""

import os

from artbench import OptimizerSpec, hookimpl


def own_optimizer(name):
    return f"{__file__}:{name}"


def lbfgs(parameters, lr):
    import torch

    return torch.optim.LBFGS(parameters, lr, max_iter=4, history_size=5, line_search_fn="strong_wolfe")


def sam(parameters, lr):
    import torch

    radius = float(os.environ.get("SAM_RADIUS", "0.05"))  # no attribute, so it shows only in the steps

    class Sam(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self, closure):
            [group] = self.param_groups
            length = torch.cat([each.grad.flatten() for each in group["params"]]).norm() + 1e-12
            ascents = [radius * each.grad / length for each in group["params"]]
            torch._foreach_add_(group["params"], ascents)
            closure()
            for each, ascent in zip(group["params"], ascents, strict=True):
                each.sub_(ascent + group["lr"] * each.grad)

    return Sam(parameters, {"lr": lr})


def layerwise(named, lr):
    import torch

    decay = float(os.environ.get("LAYER_DECAY", "0.5"))
    groups = [
        {
            "params": [(name, parameter)],
            "lr": lr if name.startswith("head.") else lr * decay,
            "weight_decay": 0 if name.endswith("bias") else 0.01,
        }
        for name, parameter in named
    ]
    return torch.optim.AdamW(groups, lr)


@hookimpl
def artbench_optimizers():
    def spec(build, lr, **needs):
        rates = dict.fromkeys(["ots", "ft", "scratch"], lr)
        return OptimizerSpec(name=build.__name__, summary="", lr=rates, build=build, **needs)

    return [
        spec(lbfgs, 1.0, needs_closure=True),
        spec(sam, 0.1, needs_closure=True),
        spec(layerwise, 0.01, needs_names=True),
    ]
