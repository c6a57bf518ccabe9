"""The problems and notices of a running gateway."""

import logging

log = logging.getLogger("fedgrav.gateway")

_SHARED_WORDS = "broker", "disk", "memory", "output", "fleet", "silences"


class Health:
    """One problem and one notice for each part, logged as they change. Any thread may report.

    A problem is a failure, and makes the health check fail. A notice is a limit that lasts.
    """

    def __init__(self) -> None:
        self._problems: dict[str, str] = {}
        self._notices: dict[str, str] = {}

    def report(self, part: str, problem: str) -> None:
        if self._problems.get(part) != problem:
            log.error("%s: %s", part, problem)
        self._problems[part] = problem

    def clear(self, part: str) -> None:
        if self._problems.pop(part, None):
            log.info("%s: working again", part)

    def note(self, part: str, notice: str) -> None:
        """Replace the part's notice. An empty one removes it."""
        if notice and self._notices.get(part) != notice:
            log.warning("%s: %s", part, notice)
        self._notices[part] = notice

    def problems(self) -> list[str]:
        return [f"{part}: {problem}" for part, problem in self._problems.copy().items()]

    def failing(self) -> tuple[str, ...]:
        """The parts with a problem, in fixed words, since a part's own name may be a file's."""
        last_words = (part.rpartition(" ")[2] for part in self._problems.copy())
        return tuple(sorted({word if word in _SHARED_WORDS else "other" for word in last_words}))

    def notices(self) -> list[str]:
        return [f"{part}: {notice}" for part, notice in self._notices.copy().items() if notice]

    def __contains__(self, part: str) -> bool:
        return part in self._problems
