"""Trains an MLP-Mixer with JAX and Optax, on random patches."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import optax

BATCH, PATCHES, WIDTH, BLOCKS = 96, 256, 768, 6
OPTIMISER = optax.adam(1e-4)


def loss(blocks: Any, patches: jax.Array) -> jax.Array:
    values = patches
    for across, up, down in jax.tree.map(lambda weight: weight.astype(jnp.bfloat16), blocks):
        values += jnp.einsum("bpw,pq->bqw", jax.nn.standardize(values), across)
        values += jax.nn.gelu(jax.nn.standardize(values) @ up) @ down
    return jnp.square(values - jnp.roll(patches, 1, axis=1)).astype(jnp.float32).mean()


def step(blocks: Any, state: Any, patches: jax.Array) -> Any:
    result, slopes = jax.value_and_grad(loss)(blocks, patches)
    updates, state = OPTIMISER.update(slopes, state)
    return optax.apply_updates(blocks, updates), state, result


def main() -> None:
    shapes = [(PATCHES, PATCHES), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    blocks = [[jax.random.normal(jax.random.key(n), shape) / 50 for shape in shapes] for n in range(BLOCKS)]
    state, compiled = OPTIMISER.init(blocks), jax.jit(step, donate_argnums=(0, 1))
    for count in itertools.count():
        patches = jax.random.normal(jax.random.key(count), (BATCH, PATCHES, WIDTH), jnp.bfloat16)
        blocks, state, result = compiled(blocks, state, patches)
        if count % 4 == 0:
            print(f"step {count}: loss {result:.3f}", flush=True)


if __name__ == "__main__":
    main()
