"""What the probe is asked, as the `name=value` arguments that `inside.survey` reads."""

from __future__ import annotations

from doctor import stack


def arguments(**settings: str) -> list[str]:
    request = {
        "packages": ",".join(f"{name}:{module or ''}" for name, module in stack.PACKAGES.items()),
        "variables": ",".join((*stack.PLAIN_VARIABLES, *stack.ADDRESS_VARIABLES)),
        **settings,
    }
    return [f"{name}={value}" for name, value in request.items()]
