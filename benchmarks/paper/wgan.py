"""A conditional Wasserstein GAN with a gradient penalty (Gulrajani et al. 2017)."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

NOISE, HIDDEN, BATCH = 16, 128, 128
STEPS, CRITIC_STEPS = 3000, 5
PENALTY = 1.0

Layers = list[tuple[jax.Array, jax.Array]]
Learning = tuple[Layers, optax.OptState]

jax.config.update("jax_platforms", "cpu")


def _layers(key: jax.Array, n_in: int, n_out: int) -> Layers:
    shapes = list(pairwise([n_in, HIDDEN, HIDDEN, n_out]))
    return [
        (jax.random.normal(part, shape) / np.sqrt(shape[0]), jnp.zeros(shape[1]))
        for part, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    ]


def _forward(layers: Layers, inputs: jax.Array, conditions: jax.Array) -> jax.Array:
    values = jnp.hstack([inputs, conditions])
    for weights, biases in layers[:-1]:
        values = jax.nn.leaky_relu(values @ weights + biases, 0.2)
    weights, biases = layers[-1]
    return values @ weights + biases


def _generate(generator: Layers, key: jax.Array, conditions: jax.Array) -> jax.Array:
    noise = jax.random.normal(key, (len(conditions), NOISE))
    means, deviations = jnp.split(conditions, 2, axis=1)
    return means + deviations * _forward(generator, noise, conditions)


def _critic_loss(
    critic: Layers, generator: Layers, key: jax.Array, real: jax.Array, conditions: jax.Array
) -> jax.Array:
    def worth(rows: jax.Array) -> jax.Array:
        return _forward(critic, rows, conditions).sum()

    noise_key, mix_key = jax.random.split(key)
    fake = _generate(generator, noise_key, conditions)
    between = real + jax.random.uniform(mix_key, (BATCH, 1)) * (fake - real)
    slopes = jnp.sqrt((jax.grad(worth)(between) ** 2).sum(axis=1) + 1e-12)
    return (worth(fake) - worth(real)) / BATCH + PENALTY * ((slopes - 1) ** 2).mean()


def _generator_loss(
    generator: Layers, critic: Layers, key: jax.Array, real: jax.Array, conditions: jax.Array
) -> jax.Array:
    return -_forward(critic, _generate(generator, key, conditions), conditions).mean()


def _adam(n_steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.linear_schedule(2e-3, 0, n_steps), b1=0.5, b2=0.9)


@jax.jit
def _train(key: jax.Array, rows: jax.Array, conditions: jax.Array) -> Layers:
    for_generator, for_critic = _adam(STEPS), _adam(STEPS * CRITIC_STEPS)

    def descend(loss: Any, adam: Any, own: Learning, rival: Learning, key: jax.Array) -> Learning:
        batch_key, loss_key = jax.random.split(key)
        batch = jax.random.randint(batch_key, (BATCH,), 0, len(rows))
        gradient = jax.grad(loss)(own[0], rival[0], loss_key, rows[batch], conditions[batch])
        changes, state = adam.update(gradient, own[1])
        return optax.apply_updates(own[0], changes), state

    def step(both: tuple[Learning, Learning], key: jax.Array) -> tuple[Any, None]:
        generator, critic = both
        keys = jax.random.split(key, CRITIC_STEPS + 1)
        critic, _ = jax.lax.scan(
            lambda own, key: (descend(_critic_loss, for_critic, own, generator, key), None),
            critic,
            keys[1:],
        )
        return (descend(_generator_loss, for_generator, generator, critic, keys[0]), critic), None

    keys, width = jax.random.split(key, STEPS + 2), rows.shape[1]
    generator, critic = _layers(keys[0], NOISE + 2 * width, width), _layers(keys[1], 3 * width, 1)
    start = (generator, for_generator.init(generator)), (critic, for_critic.init(critic))
    ((generator, _), _), _ = jax.lax.scan(step, start, keys[2:])
    return generator


def fit(rows: np.ndarray, conditions: np.ndarray) -> Callable[[np.ndarray, int], np.ndarray]:
    """A row's condition is the means of its mode, then the deviations.

    Returns a function from conditions and a seed to as many new rows.
    """
    generator = _train(jax.random.key(0), rows, conditions)
    return lambda wanted, seed: np.array(_generate(generator, jax.random.key(seed), wanted), float)
