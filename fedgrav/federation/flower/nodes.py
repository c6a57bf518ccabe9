"""The nodes of a run: which are online, and what each is called."""

import time
from collections.abc import Callable

from flwr.serverapp import Grid
from flwr.superlink.grid import InMemoryGrid

from fedgrav.federation.messages.summary import check_gateway_name

FIRST_POLL, LAST_POLL = 0.05, 1.0  # seconds; the longer a wait has lasted, the rarer the polls
SETTLING_SECONDS = 0.5


def poll(is_done: Callable[[], object], seconds: float) -> None:
    """Call `is_done` until it is, or the time is up."""
    start = time.monotonic()
    while not is_done() and (waited := time.monotonic() - start) < seconds:
        time.sleep(min(FIRST_POLL + waited / 5, LAST_POLL, seconds - waited))


class Nodes:
    """A node has the name that its key was registered under, or else the first that it claims."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._online: set[int] = set()
        self._names: dict[int, str] = {}
        self._holders: dict[str, int] = {}

    @property
    def are_simulated(self) -> bool:
        """Whether they are those of Flower's simulation engine."""
        return isinstance(self._grid, InMemoryGrid)

    def online(self) -> set[int]:
        names = {node.node_id: node.name for node in self._grid.get_nodes()}
        self._names |= {node: name for node, name in names.items() if name}
        self._holders |= {name: node for node, name in names.items() if name}
        self._online = set(names)
        return self._online

    def count(self, least: int, seconds: float) -> int:
        """Wait for the `least` number, and then for as long as more keep coming."""
        poll(lambda: len(self.online()) >= least, seconds)
        before, count = -1, len(self.online())
        while count != before:
            time.sleep(SETTLING_SECONDS)
            before, count = count, len(self.online())
        return count

    def name(self, node: int) -> str:
        return self._names.get(node, f"node {node}")

    def claim(self, node: int, name: object) -> None:
        """A name that is in use gets a number. That of a node which has gone is free again."""
        if node not in self._names:
            free = wanted = check_gateway_name(name)
            number = 1
            while self._holders.get(free) in self._online:
                free = f"{wanted} ({(number := number + 1)})"
            self._names[node], self._holders[free] = free, node
