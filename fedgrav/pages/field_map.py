"""The fleet's gravity field, which has many dimensions, drawn on a plane."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fedgrav.features.encoding import Table
from fedgrav.features.profile import Profile
from fedgrav.features.scaling import Scaling
from fedgrav.features.windows import Windows
from fedgrav.federation.messages.fleet_model import FleetField
from fedgrav.federation.server.rounds import FleetState
from fedgrav.numerics.compiled import Array
from fedgrav.pages import figures
from fedgrav.pages.figures import ALARM, MAIN, PAPER, THRESHOLD
from fedgrav.pages.page import Chart
from fedgrav.pages.series import Scored
from fedgrav.sources import Batch

GRID_POINTS, PATH_STEPS = 70, 200
MOST_ALARMS = 300
_CAPTION = "Particles sum up the fleet's normal readings, and the shading is their pull."
_ROWS_CAPTION = (
    " The further a row lies from all of them, the odder it is. Long distances are shortened."
)


def field_maps(state: FleetState, runs: Mapping[str, Scored]) -> list[Chart]:
    """That of the commonest kind of device, if it has one, with some of the gateways' alarms."""
    kinds = [(one.profile, kind) for one in state.profiles for kind in one.published]
    if not kinds:
        return []
    profile, published = max(kinds, key=lambda pair: pair[1].field.n_gateways)
    alarms = [
        (name, np.flatnonzero(run.scores > THRESHOLD))
        for name, run in runs.items()
        if set(profile.columns.names) <= set(run.batch.readings)
    ]
    step = 1 + sum(len(rows) for _, rows in alarms) // MOST_ALARMS
    drawn = [(name, row) for name, rows in alarms for row in rows[::step]][:MOST_ALARMS]
    vectors = np.array([_vector(runs[name].batch, row, profile) for name, row in drawn])
    return [_map(published.field, profile.n_numeric, vectors, [name for name, _ in drawn])]


def _vector(batch: Batch, row: int, profile: Profile) -> Array:
    """A row as the field sees it: in a stream, with the features of the window that it ends."""
    rows = np.arange(row + 1)
    if batch.devices is not None:
        rows = rows[batch.devices.codes[rows] == batch.devices.codes[row]]
    recent = batch.readings.iloc[rows[-1 - 2 * profile.window :]][[*profile.columns.names]]
    encoded = Table(recent, profile.columns).encode()
    vector: Array = (Windows.of(profile).slide(encoded)[0] if profile.window else encoded)[-1]
    return vector


def _map(field: FleetField, n_numeric: int, alarmed: Array, names: Sequence[str]) -> Chart:
    """On the plane in which the particles spread most. `alarmed` vectors come with `names`."""
    positions = field.centres @ field.whitener.T
    middle = np.average(positions, axis=0, weights=field.counts)
    plane = _widest_plane(positions - middle)
    particles, rows = (positions - middle) @ plane, np.empty((0, 2))
    if len(alarmed):
        scaled = Scaling.of(field.mean, field.deviation, n_numeric).apply(alarmed)
        whitened = np.nan_to_num(scaled).astype(float) @ field.whitener.T
        rows = _set_off(whitened, positions, plane, field.radius) - middle @ plane

    sizes = 4 + 10 * np.sqrt(field.counts / field.counts.max())
    discs = {"color": MAIN, "size": figures.numbers(sizes, 2), "line": {"color": PAPER}}
    crosses = {"symbol": "x-thin", "size": 6, "line": {"color": ALARM, "width": 1.5}}
    traces = [
        _pull(field, particles, np.concatenate([particles, rows])),
        _marks(particles, discs, [f"about {count:,.0f} rows" for count in field.counts]),
        _marks(rows, crosses, [figures.label(name) for name in names]),
    ]
    hidden = {"visible": False, "fixedrange": True}
    figure = figures.figure(traces, 320, xaxis=hidden, yaxis=hidden)
    key, caption = [("disc", "particle")], _CAPTION
    if len(rows):
        key, caption = [*key, ("cross", "alarmed row")], caption + _ROWS_CAPTION
    return Chart("The gravity field", figure, caption, key)


def _widest_plane(points: Array) -> Array:
    axes = np.linalg.svd(points, full_matrices=False)[2][:2].T
    return np.pad(axes, [(0, 0), (0, 2 - axes.shape[1])])


def _set_off(rows: Array, positions: Array, plane: Array, radius: float) -> Array:
    """Each row moves out from its particle until it is as far from all of them as it truly is.

    A plain projection would drop most anomalies among the particles, remote as they are.
    """
    distances, particles = cdist(rows, positions), positions @ plane
    homes = particles[distances.argmin(axis=1)]
    gaps = radius * np.arcsinh(distances.min(axis=1) / radius)
    angles = np.arctan2(*(rows @ plane - homes).T[::-1])
    places = []
    for home, gap, angle in zip(homes, gaps, angles, strict=True):
        steps = np.linspace(0, np.ptp(particles, axis=0).sum() + gap, PATH_STEPS)
        path = home + np.outer(steps, [np.cos(angle), np.sin(angle)])
        places.append(path[np.argmax(cdist(path, particles).min(axis=1) > 0.99 * gap)])
    return np.array(places)


def _pull(field: FleetField, particles: Array, everything: Array) -> dict[str, Any]:
    """The far field's potential, as the particles would give it if they lay on the plane."""
    low, high = everything.min(axis=0) - field.radius, everything.max(axis=0) + field.radius
    x, y = np.linspace(low, high, GRID_POINTS).T
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    softening = (field.bandwidths * field.bandwidth * field.radius) ** 2
    pulls = field.masses * field.counts / np.sqrt(cdist(grid, particles, "sqeuclidean") + softening)
    potential = pulls.sum(axis=1).reshape(GRID_POINTS, GRID_POINTS)
    return {
        "type": "contour",
        "x": figures.numbers(x, 5),
        "y": figures.numbers(y, 5),
        "z": [figures.numbers(row, 4) for row in potential / potential.max()],
        "colorscale": [[0, PAPER], [1, "var(--well)"]],
        "ncontours": 12,
        "line": {"width": 0},
        "showscale": False,
        "hoverinfo": "skip",
    }


def _marks(points: Array, marker: dict[str, Any], texts: list[str]) -> dict[str, Any]:
    looks = {"mode": "markers", "marker": marker, "text": texts, "hoverinfo": "text"}
    return figures.line(figures.numbers(points[:, 0], 5), points[:, 1].round(3), "", **looks)
