"""The 15 features of one window of one channel (formulas 26-28). docs/methods.md defines them.

Each is 0 for a window that does not vary, but for its mean.
"""

import numpy as np

from fedgrav.numerics.compiled import Array, kernel

LAGS = 4
SCRATCH_LINES = 3
FLATNESS_FLOOR = 0.01  # of the mean energy, or one empty coefficient would make the flatness 0


@kernel
def describe(window: Array, wanted: int, scratch: Array, out: Array) -> None:
    """Write the features to `out`, in the order of WINDOW_FEATURES.

    `wanted` has a bit for each; one that is not wanted may be left at 0.
    """
    n, z, travel = len(window), scratch[0], 0.0
    for i in range(n - 1):
        travel += abs(window[i + 1] - window[i])
    for k in range(len(out)):
        out[k] = 0
    out[5] = travel / (n - 1)
    if not wanted & 0b111_1111_1101_1111:
        return
    offset = variance = 0.0
    for i in range(n):
        offset += window[i] - window[0]  # from the first, so that equal readings give exactly 0
    offset /= n
    for i in range(n):
        z[i] = window[i] - window[0] - offset
        variance += z[i] * z[i]
    deviation = np.sqrt(variance / n)
    out[0] = window[0] + offset
    if deviation < 1e-150:
        return
    gain = 1 / deviation
    for i in range(n):
        z[i] *= gain
    if wanted & 0b000_0010_0100_0000:
        _turns(z, out)
    if wanted & 0b000_0000_0000_1001:
        _moments(z, deviation, out)
    if wanted & 0b000_0001_1000_0000:
        _course(z, deviation, out)
    if wanted & 0b000_0100_0001_0110:
        _order_statistics(z, deviation, scratch[1], out)
        out[2], out[10] = _deviation_entropy(z), _longest_run(z)
    if wanted & 0b111_1000_0000_0000:
        _spectrum(z, scratch[1], scratch[2], out)


@kernel
def _moments(z: Array, deviation: float, out: Array) -> None:
    weights = weighted = kurtosis = 0.0
    for i in range(len(z)):
        square = z[i] * z[i]
        weight = 1 / (1 + square / 16)
        weight *= weight
        weight *= weight
        weight *= weight  # within 0.04 of exp(-square / 2), and it vectorises
        weights += weight
        weighted += weight * z[i]
        kurtosis += square * square
    out[0] += deviation * weighted / weights
    out[3] = deviation * np.sqrt(kurtosis / len(z))


@kernel
def _turns(z: Array, out: Array) -> None:
    n, turns, crossings = len(z), 0, 0
    for i in range(n - 1):
        crossings += (z[i + 1] > 1e-9) != (z[i] > 1e-9)
    for i in range(n - 2):
        turns += (z[i + 2] - z[i + 1]) * (z[i + 1] - z[i]) < 0
    out[6], out[9] = turns / (n - 2), crossings / (n - 1)


@kernel
def _course(z: Array, deviation: float, out: Array) -> None:
    n, memory = len(z), 0.0
    for lag in range(1, LAGS + 1):
        later, product = z[lag:], 0.0
        for i in range(n - lag):
            product += z[i] * later[i]
        memory += product / (1 << lag)
    first, second = _slope(z[: n // 2]), _slope(z[n // 2 :])
    out[7], out[8] = memory / n, deviation * max(abs(first), abs(second))


@kernel
def _slope(z: Array) -> float:
    n, moment = len(z), 0.0
    for i in range(n):
        moment += (i - (n - 1) / 2) * z[i]
    return 12 * moment / (n * (n * n - 1))


@kernel
def _order_statistics(z: Array, deviation: float, ordered: Array, out: Array) -> None:
    n = len(z)
    for i in range(n):
        ordered[i] = -np.inf
    for i in range(n):  # counting ranks has no branches, and so beats a sort on a short window
        rank = 0
        for j in range(n):
            rank += z[j] < z[i]
        ordered[rank] = z[i]
    for i in range(1, n):
        ordered[i] = max(ordered[i], ordered[i - 1])
    half, reach = n // 2, np.inf
    median = (ordered[half] + ordered[(n - 1) // 2]) / 2
    for i in range(n - half):  # the readings nearest to the median are neighbours in order
        reach = min(reach, max(median - ordered[i], ordered[i + half] - median))
    out[1] = (ordered[n - 1 - n // 4] - ordered[n // 4]) / (ordered[n - 1] - ordered[0])
    out[4] = 1.4826 * deviation * reach


@kernel
def _deviation_entropy(z: Array) -> float:
    total = 0.0
    for i in range(len(z)):
        total += abs(z[i])
    entropy: float = np.log(total * total / len(z)) / np.log(len(z))
    return entropy


@kernel
def _longest_run(z: Array) -> float:
    rising = falling = longest = 0
    for i in range(len(z) - 1):
        rising = (rising + 1) * (z[i + 1] > z[i])
        falling = (falling + 1) * (z[i + 1] < z[i])
        longest = max(longest, rising + falling)
    return longest / (len(z) - 1)


@kernel
def _spectrum(z: Array, first: Array, second: Array, out: Array) -> None:
    n = 8
    while 2 * n <= len(z):
        n *= 2
    for i in range(n):
        first[i] = z[len(z) - n + i]
    energy, total = _walsh(first[:n], second[:n]), 0.0
    for k in range(1, n):
        energy[k] *= energy[k]
        total += energy[k]
    if total < 1e-9:
        return
    start = 1
    for stop in (n // 8 + 1, n // 4 + 1, n // 2 + 1, n):
        band = 0.0
        for k in range(start, stop):
            band += energy[k]
        out[11] += abs(band / total - 0.25)
        start = stop
    product, logs, sequency, squares = 1.0, 0.0, 0.0, 0.0
    for k in range(1, n):
        share = energy[k] / total
        product *= share * (n - 1) + FLATNESS_FLOOR
        if k % 64 == 0 or k == n - 1:  # few logs, yet often enough not to underflow
            product, logs = 1.0, logs + np.log(product)
        sequency += share * k
        squares += share * share
    out[12], out[13] = np.exp(logs / (n - 1)), sequency / (n - 1)
    out[14] = np.log(squares * (n - 1)) / np.log(n - 1)


@kernel
def _walsh(values: Array, spare: Array) -> Array:
    """The Walsh-Hadamard transform, in order of sign changes. It overwrites both arrays."""
    half, span = len(values) // 2, 1
    while span <= half:
        for i in range(half):
            k = i & (span - 1)
            left, right = values[2 * i - k], values[2 * i - k + span]
            right *= 1 - 2 * (k & 1)
            spare[2 * i], spare[2 * i + 1] = left + right, left - right
        values, spare, span = spare, values, 2 * span
    return values
