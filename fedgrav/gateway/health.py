"""What is wrong right now."""

import logging

log = logging.getLogger("fedgrav.gateway")


class Health:
    """One problem for each part, logged when it starts and when it ends. Any thread may report."""

    def __init__(self) -> None:
        self._problems: dict[str, str] = {}

    def report(self, part: str, problem: str) -> None:
        if self._problems.get(part) != problem:
            log.error("%s: %s", part, problem)
        self._problems[part] = problem

    def clear(self, part: str) -> None:
        if self._problems.pop(part, None):
            log.info("%s: working again", part)

    def problems(self) -> list[str]:
        return [f"{part}: {problem}" for part, problem in self._problems.copy().items()]

    def __contains__(self, part: str) -> bool:
        return part in self._problems
